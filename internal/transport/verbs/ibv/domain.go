package ibv

// #include "shim.h"
import "C"

import (
	"errors"
	"syscall"
)

// A Domain is a protection domain, with one channel for the events of all its completion queues.
type Domain struct {
	pd      *C.struct_fs_pd
	channel *C.struct_fs_comp_channel
}

// NewDomain makes a domain whose two descriptors do not block.
func (d *Device) NewDomain() (*Domain, error) {
	pd, err := C.fs_alloc_pd(d.context)
	if pd == nil {
		return nil, failed("alloc_pd", err)
	}
	channel, err := C.fs_create_comp_channel(d.context)
	if channel == nil {
		C.fs_dealloc_pd(pd)
		return nil, failed("create_comp_channel", err)
	}
	domain := &Domain{pd, channel}
	for _, fd := range []int{domain.CompletionFD(), domain.EventFD()} {
		if err := syscall.SetNonblock(fd, true); err != nil {
			return nil, errors.Join(err, domain.Close())
		}
	}
	return domain, nil
}

// Close releases the domain, after everything that was made in it.
func (d *Domain) Close() error {
	return errors.Join(
		check("destroy_comp_channel", C.fs_destroy_comp_channel(d.channel)),
		check("dealloc_pd", C.fs_dealloc_pd(d.pd)))
}

// CompletionFD is readable after a completion on a queue that asked with [CQ.Notify].
func (d *Domain) CompletionFD() int { return int(d.channel.fd) }

// DrainNotices empties CompletionFD.
func (d *Domain) DrainNotices() { C.fs_drain_channel(d.channel) }

// EventFD is readable while NextEvent has something to return.
func (d *Domain) EventFD() int { return int(d.pd.context.async_fd) }

// An Event is news from the device that belongs to no request.
type Event struct {
	Kind EventKind
	QP   uint32 // the queue pair's number, for the kinds that concern one
}

// EventKind says what happened.
type EventKind int

// The events that end a queue pair, that end all of them, and that say that a halted
// queue pair will take no more from its shared receive queue.
const (
	QPFatal       EventKind = C.FS_EVENT_QP_FATAL
	QPBadRequest  EventKind = C.FS_EVENT_QP_REQ_ERR
	QPAccessError EventKind = C.FS_EVENT_QP_ACCESS_ERR

	CQError     EventKind = C.FS_EVENT_CQ_ERR
	SRQError    EventKind = C.FS_EVENT_SRQ_ERR
	DeviceFatal EventKind = C.FS_EVENT_DEVICE_FATAL

	LastReceive EventKind = C.FS_EVENT_QP_LAST_WQE_REACHED
)

func (k EventKind) String() string { return C.GoString(C.fs_event_type_str(C.int(k))) }

// NextEvent takes the device's oldest event, if it has one.
func (d *Domain) NextEvent() (Event, bool) {
	var e C.struct_fs_event
	if C.fs_next_event(d.pd.context, &e) != 0 {
		return Event{}, false
	}
	return Event{EventKind(e.kind), uint32(e.qp_num)}, true
}

// Access is what may be done to memory, beside reading it locally.
type Access int

// The kinds of access. RemoteWrite and RemoteAtomic need LocalWrite.
const (
	LocalWrite   Access = C.FS_ACCESS_LOCAL_WRITE
	RemoteWrite  Access = C.FS_ACCESS_REMOTE_WRITE
	RemoteRead   Access = C.FS_ACCESS_REMOTE_READ
	RemoteAtomic Access = C.FS_ACCESS_REMOTE_ATOMIC
)

// An MR is a memory region: memory that the device can reach.
type MR struct {
	mr                  *C.struct_fs_mr
	LocalKey, RemoteKey uint32
}

// Register locks n bytes at addr into memory and opens them to the device.
func (d *Domain) Register(addr uint64, n int, access Access) (MR, error) {
	mr, err := C.fs_reg_mr(d.pd, C.uintptr_t(addr), C.size_t(n), C.int(access))
	if mr == nil {
		return MR{}, failed("reg_mr", err)
	}
	return MR{mr, uint32(mr.lkey), uint32(mr.rkey)}, nil
}

// Close ends all access through the region's keys.
func (m MR) Close() error { return check("dereg_mr", C.fs_dereg_mr(m.mr)) }
