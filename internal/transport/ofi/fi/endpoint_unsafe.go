package fi

/*
#cgo noescape fs_ofi_post
#cgo nocallback fs_ofi_post
#cgo noescape fs_ofi_poll
#cgo nocallback fs_ofi_poll
#cgo noescape fs_ofi_trywait
#cgo nocallback fs_ofi_trywait
#include <sys/mman.h>
#include "shim.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"unsafe"

	"github.com/farside/farside/internal/sys"
)

const (
	queueSize = 2048 // completions
	maxName   = 256
	again     = -C.int(syscall.EAGAIN)
)

type endpoint struct {
	c        *C.struct_fs_ofi // by itself, so that cgo's check of pointers sees no others
	info     Info
	name     []byte
	textName bool
	mapped   [][]byte
}

// Open opens one of the entries that [List] gave for a provider.
func Open(provider string, want Info) (Endpoint, error) {
	e := &endpoint{c: new(C.struct_fs_ofi), info: want}
	opened := errors.New("libfabric no longer offers it")
	err := eachInfo(provider, func(info *C.struct_fs_fi_info) bool {
		if describe(info) != want {
			return true
		}
		opened = e.open(info)
		return false
	})
	if err = errors.Join(err, opened); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *endpoint) open(info *C.struct_fs_fi_info) error {
	if e.info.Provider == "efa" { // which then does without its own shared memory, and so can have a descriptor
		info.caps = info.caps&^C.FS_LOCAL_COMM | C.FS_REMOTE_COMM
	}
	// Nothing tells beforehand whether a provider has a descriptor to wait on. That of sockets
	// signals only what a thread of its own has done, and it has none under manual progress.
	if e.info.Core() == "sockets" || C.fs_ofi_open(e.c, info, queueSize, 1) != 0 {
		if result := C.fs_ofi_open(e.c, info, queueSize, 0); result != 0 {
			return check(C.GoString(e.c.step), result)
		}
	}
	name, n := make([]byte, maxName), C.size_t(maxName)
	if err := check("fi_getname", C.fs_ofi_name(e.c, unsafe.Pointer(&name[0]), &n)); err != nil {
		return errors.Join(err, e.Close())
	}
	e.name, e.textName = name[:n], info.addr_format == C.FS_ADDR_STR
	return nil
}

func (e *endpoint) Info() Info   { return e.info }
func (e *endpoint) Name() []byte { return e.name }
func (e *endpoint) WaitFD() int  { return int(e.c.wait_fd) }

func (e *endpoint) Insert(name []byte) (Peer, error) {
	if len(name) > maxName || len(name) != len(e.name) && !e.textName {
		return 0, fmt.Errorf("its address has %d bytes, and this rank's has %d", len(name), len(e.name))
	}
	var padded [maxName + 1]byte // the provider is not told the length
	copy(padded[:], name)
	var peer C.uint64_t
	err := check("fi_av_insert", C.fs_ofi_insert(e.c, unsafe.Pointer(&padded), &peer)) //nolint:gocritic // it reads what cgo generates
	return Peer(peer), err
}

func (e *endpoint) Alloc(n int) ([]byte, error) {
	start, err := C.fs_ofi_map(C.size_t(n))
	if start == nil {
		return nil, fmt.Errorf("mmap: %w", err)
	}
	mem := unsafe.Slice((*byte)(start), n)
	e.mapped = append(e.mapped, mem)
	return mem, nil
}

type region struct {
	owner *C.struct_fs_ofi
	mr    *C.struct_fs_fid_mr
}

func (e *endpoint) Register(mem []byte, access Access, key uint64) (Region, error) {
	var mr *C.struct_fs_fid_mr
	result := C.fs_ofi_register(e.c, C.uintptr_t(sys.Address(mem)), C.size_t(len(mem)), C.uint64_t(access), C.uint64_t(key), &mr) //nolint:gocritic // it reads what cgo generates
	switch result {
	case 0:
		return region{e.c, mr}, nil
	case -C.FS_ENOKEY:
		return nil, ErrKeyTaken
	default:
		return nil, check("fi_mr_reg", result)
	}
}

func (r region) Bind() error        { return check("fi_mr_bind", C.fs_ofi_bind(r.owner, r.mr)) }
func (r region) Key() uint64        { return uint64(r.mr.key) }
func (r region) Close() error       { return check("fi_close", C.fs_ofi_deregister(r.mr)) }
func (r region) Descriptor() uint64 { return *(*uint64)(unsafe.Pointer(&r.mr.mem_desc)) } // some providers keep an integer there

var calls = [...]string{Receive: "fi_recv", Send: "fi_sendmsg", Inject: "fi_inject", Write: "fi_writemsg", Read: "fi_readmsg"}

func first(requests []Request) *C.struct_fs_ofi_request {
	return (*C.struct_fs_ofi_request)(unsafe.Pointer(unsafe.SliceData(requests)))
}

func refusal(requests []Request, r C.struct_fs_ofi_result) error {
	if r.refusal == 0 || r.refusal == again {
		return nil
	}
	return check(calls[requests[r.posted].Kind], r.refusal)
}

func (e *endpoint) Post(requests []Request) (int, error) {
	r := C.fs_ofi_post(e.c, first(requests), C.int(len(requests)))
	return int(r.posted), refusal(requests, r)
}

func (e *endpoint) Poll(receives []Request, found []Completion) (posted, completed int, err error) {
	into := (*C.struct_fs_ofi_completion)(unsafe.Pointer(unsafe.SliceData(found)))
	r := C.fs_ofi_poll(e.c, first(receives), C.int(len(receives)), into, C.int(len(found)))
	switch err = refusal(receives, r); {
	case err != nil, r.completed >= 0, r.completed == again, r.completed == -C.int(syscall.EINTR):
	case r.completed == -C.FS_EAVAIL:
		err = e.failure()
	default:
		err = check("fi_cq_read", r.completed)
	}
	return int(r.posted), int(max(r.completed, 0)), err
}

func (e *endpoint) failure() error {
	var f C.struct_fs_ofi_failure
	if result := C.fs_ofi_failure(e.c, &f); result == again {
		return nil
	} else if result != 0 {
		return check("fi_cq_readerr", result)
	}
	cause := errorOf(f.code)
	if detail := C.GoString(&f.detail[0]); detail != "" && !strings.EqualFold(detail, cause.Error()) {
		cause = fmt.Errorf("%w (%s)", cause, detail)
	}
	return &Failure{uint64(f.context), cause}
}

// TryWait takes any error but "try again" to mean that the provider cannot tell. Its caller's sleeps are bounded.
func (e *endpoint) TryWait() bool { return C.fs_ofi_trywait(e.c) != again }

func (e *endpoint) Halt() error { return check("fi_close", C.fs_ofi_halt(e.c)) }

func (e *endpoint) Close() error {
	if err := check("fi_close", C.fs_ofi_close(e.c)); err != nil {
		return err // the provider may still use the memory
	}
	for _, mem := range e.mapped {
		C.munmap(unsafe.Pointer(&mem[0]), C.size_t(len(mem)))
	}
	e.mapped = nil
	return nil
}
