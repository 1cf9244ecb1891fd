package ibv

/*
#cgo noescape fs_post
#cgo nocallback fs_post
#cgo noescape fs_poll
#cgo nocallback fs_poll
#cgo nocallback fs_receive
#include "shim.h"
*/
import "C"

import "unsafe"

// The most bytes that a Request holds itself, and the most requests in one Post.
const (
	MaxInline = C.FS_MAX_INLINE
	MaxBatch  = C.FS_MAX_BATCH
)

// Opcode says what a Request does.
type Opcode uint32

// The operations. A Send always carries its Immediate.
const (
	Write       Opcode = C.FS_WR_RDMA_WRITE
	Send        Opcode = C.FS_WR_SEND_WITH_IMM
	Read        Opcode = C.FS_WR_RDMA_READ
	CompareSwap Opcode = C.FS_WR_ATOMIC_CMP_AND_SWP
	FetchAdd    Opcode = C.FS_WR_ATOMIC_FETCH_AND_ADD
)

// Flags modify a Request.
type Flags uint32

// Signalled asks for a completion even on success. Inline takes the bytes from Data.
const (
	Signalled Flags = C.FS_SEND_SIGNALED
	Inline    Flags = C.FS_SEND_INLINE
)

// A Request is one entry for a send queue. Its layout is that of fs_request.
type Request struct {
	ID                  uint64
	Local, Remote       uint64
	Operand             uint64 // what is added, or compared
	Swap                uint64
	Length              uint32
	LocalKey, RemoteKey uint32
	Immediate           uint32
	Opcode              Opcode
	Flags               Flags
	Data                [MaxInline]byte
}

// Status is how a request ended.
type Status int32

// The outcomes that callers tell apart.
const (
	Success       Status = C.FS_WC_SUCCESS
	Flushed       Status = C.FS_WC_WR_FLUSH_ERR
	AccessRefused Status = C.FS_WC_REM_ACCESS_ERR
	NoAnswer      Status = C.FS_WC_RETRY_EXC_ERR
)

func (s Status) String() string { return C.GoString(C.fs_wc_status_str(C.int(s))) }

// A Completion ends a request or a receive. Its layout is that of fs_wc.
// Length and Immediate mean something only for a receive that succeeded.
type Completion struct {
	ID          uint64
	Status      Status
	_           int32
	VendorError uint32
	Length      uint32
	Immediate   uint32
	QP          uint32
	_           [4]uint32
}

// These do not compile if the two languages disagree.
var (
	_ [C.sizeof_struct_fs_request]byte                  = [unsafe.Sizeof(Request{})]byte{}
	_ [C.sizeof_struct_fs_wc]byte                       = [unsafe.Sizeof(Completion{})]byte{}
	_ [unsafe.Offsetof(C.struct_fs_request{}.data)]byte = [unsafe.Offsetof(Request{}.Data)]byte{}
	_ [unsafe.Offsetof(C.struct_fs_wc{}.qp_num)]byte    = [unsafe.Offsetof(Completion{}.QP)]byte{}
)

// Post hands 1 to MaxBatch requests to the device. After an error some of them may have been taken.
func (q QP) Post(requests []Request) error {
	first := (*C.struct_fs_request)(unsafe.Pointer(&requests[0]))
	return check("post_send", C.fs_post(q.qp, first, C.int(len(requests))))
}

// A CQ is a completion queue. Overfilling it is fatal.
type CQ struct{ cq *C.struct_fs_cq }

// NewCQ makes a queue of at least n entries.
func (d *Domain) NewCQ(n int) (CQ, error) {
	cq, err := C.fs_create_cq(d.pd.context, C.int(n), nil, d.channel, 0)
	if cq == nil {
		return CQ{}, failed("create_cq", err)
	}
	return CQ{cq}, nil
}

// Poll moves completions into buf, and returns the part that it filled.
func (q CQ) Poll(buf []Completion) ([]Completion, error) {
	n := C.fs_poll(q.cq, (*C.struct_fs_wc)(unsafe.Pointer(&buf[0])), C.int(len(buf)))
	if n < 0 {
		return nil, failed("poll_cq", nil)
	}
	return buf[:n], nil
}

// Notify asks for one notice, at the next completion. Those already in the queue cause none.
func (q CQ) Notify() error { return check("req_notify_cq", C.fs_notify(q.cq)) }

// Close destroys the queue, after its queue pairs.
func (q CQ) Close() error { return check("destroy_cq", C.fs_destroy_cq(q.cq)) }

// An SRQ is a receive queue that queue pairs share.
type SRQ struct{ srq *C.struct_fs_srq }

// NewSRQ makes a queue for at least n buffers.
func (d *Domain) NewSRQ(n int) (SRQ, error) {
	srq, err := C.fs_create_srq(d.pd, &C.struct_fs_srq_init_attr{max_wr: C.uint32_t(n), max_sge: 1}) //nolint:gocritic // as in NewQP
	if srq == nil {
		return SRQ{}, failed("create_srq", err)
	}
	return SRQ{srq}, nil
}

// Post offers a buffer for the next message.
func (q SRQ) Post(id, addr uint64, length, key uint32) error {
	return check("post_srq_recv", C.fs_receive(q.srq, C.uint64_t(id), C.uint64_t(addr), C.uint32_t(length), C.uint32_t(key)))
}

// Close destroys the queue, after its queue pairs.
func (q SRQ) Close() error { return check("destroy_srq", C.fs_destroy_srq(q.srq)) }
