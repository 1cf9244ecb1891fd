package ibv

/*
#cgo LDFLAGS: -ldl
#include "shim.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"go.uber.org/atomic"
)

var load = sync.OnceValue(func() error {
	var why [256]C.char
	if C.fs_load(&why[0], C.size_t(len(why))) != 0 {
		return errors.New(C.GoString(&why[0]))
	}
	return nil
})

var imitated atomic.Bool

// Imitate replaces the library, for tests. find is a C function of the type fs_finder. No device may be open.
func Imitate(find unsafe.Pointer) error {
	if missing := C.fs_bind((*C.fs_finder)(find), nil); missing != nil {
		return fmt.Errorf("the imitation lacks %s", C.GoString(missing))
	}
	imitated.Store(true)
	return nil
}

// Imitated reports whether Imitate has been called.
func Imitated() bool { return imitated.Load() }

// failed names a verb that gave no result. cause is errno, which a provider may have left unset.
func failed(verb string, cause error) error {
	if cause == nil {
		cause = syscall.EIO
	}
	return fmt.Errorf("ibv_%s: %w", verb, cause)
}

// check reads the result of a verb that returns errno's value, which some providers negate.
func check(verb string, result C.int) error {
	if result == 0 {
		return nil
	}
	return failed(verb, syscall.Errno(max(result, -result)))
}

// withDevices calls f with the library's list of devices, which is valid only meanwhile.
func withDevices(f func([]*C.struct_fs_device) error) error {
	if !Imitated() && load() != nil {
		return load()
	}
	var n C.int
	list, err := C.fs_get_device_list(&n)
	if list == nil {
		return failed("get_device_list", err)
	}
	defer C.fs_free_device_list(list)
	return f(unsafe.Slice(list, n))
}

// Names lists the devices for which a provider is installed.
func Names() (names []string, err error) {
	err = withDevices(func(devices []*C.struct_fs_device) error {
		for _, d := range devices {
			names = append(names, C.GoString(&d.name[0]))
		}
		return nil
	})
	return names, err
}

// A Device is an open device and its limits.
type Device struct {
	context *C.struct_fs_context
	sysfs   string

	Ports       int
	IBTransport bool // InfiniBand or RoCE, as opposed to iWARP and others
	QueuePairs  int  // for all who use the device
	SendDepth   int  // requests on one send queue
	SharedDepth int  // buffers on one shared receive queue, or 0 if there are no such queues
	Completions int  // entries of one completion queue
	ReadsIn     int  // reads and atomics that one queue pair serves at once
	ReadsOut    int  // and that it has outstanding
	Atomics     bool
}

// Open opens the device of that name.
func Open(name string) (*Device, error) {
	d := new(Device)
	err := withDevices(func(devices []*C.struct_fs_device) (err error) {
		for _, dev := range devices {
			if C.GoString(&dev.name[0]) != name {
				continue
			}
			d.IBTransport = dev.transport_type == C.FS_TRANSPORT_IB
			d.sysfs = C.GoString(&dev.ibdev_path[0])
			if d.context, err = C.fs_open_device(dev); d.context == nil {
				return failed("open_device", err)
			}
			return nil
		}
		return syscall.ENODEV
	})
	if err != nil {
		return nil, err
	}
	if err := d.query(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Device) query() error {
	var a C.struct_fs_device_attr
	if err := check("query_device", C.fs_query_device(d.context, &a)); err != nil {
		return err
	}
	d.Ports, d.QueuePairs = int(a.phys_port_cnt), int(a.max_qp)
	d.SendDepth, d.Completions = int(a.max_qp_wr), int(a.max_cqe)
	if a.max_srq > 0 {
		d.SharedDepth = int(a.max_srq_wr)
	}
	d.ReadsIn, d.ReadsOut = int(a.max_qp_rd_atom), int(a.max_qp_init_rd_atom)
	d.Atomics = a.atomic_cap != C.FS_ATOMIC_NONE
	return nil
}

// Attribute returns one of the device's files in sysfs, or "" if it cannot be read.
func (d *Device) Attribute(format string, args ...any) string {
	text, _ := os.ReadFile(filepath.Join(d.sysfs, fmt.Sprintf(format, args...)))
	return strings.TrimSpace(string(text))
}

// Close closes the device, after everything that was made on it.
func (d *Device) Close() error {
	if result, err := C.fs_close_device(d.context); result != 0 {
		return failed("close_device", err)
	}
	return nil
}

// PortState is how far a port's link has come up.
type PortState int

// PortActive is the state in which a port carries traffic.
const PortActive PortState = C.FS_PORT_ACTIVE

func (s PortState) String() string {
	if names := [...]string{1: "down", "initializing", "armed", "active", "deferred"}; s > 0 && int(s) < len(names) {
		return names[s]
	}
	return "in an unknown state"
}

// A Port describes one port of a device.
type Port struct {
	State         PortState
	Ethernet      bool
	NeedsGRH      bool // every packet needs a global route header, though the link is InfiniBand
	LID           uint16
	SubnetManager uint16 // its LID
	MTU, MaxMTU   uint8  // 128<<MTU bytes
	Gbps          float64
	PKeys         int // the size of its table
	MaxMessage    uint32
	GIDs          int // the size of its table, of which most may be empty
}

// What the codes for a port's width and speed stand for.
var (
	lanes    = map[C.uint8_t]float64{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	laneGbps = map[C.uint8_t]float64{1: 2.5, 2: 5, 4: 10, 8: 10, 16: 14, 32: 25, 64: 50, 128: 100}
)

// Port describes a port. They are numbered from 1.
func (d *Device) Port(number int) (Port, error) {
	var a C.struct_fs_port_attr
	if err := check("query_port", C.fs_query_port(d.context, C.uint8_t(number), &a)); err != nil {
		return Port{}, err
	}
	return Port{
		State:         PortState(a.state),
		Ethernet:      a.link_layer == C.FS_LINK_LAYER_ETHERNET,
		NeedsGRH:      a.flags&C.FS_QPF_GRH_REQUIRED != 0,
		LID:           uint16(a.lid),
		MTU:           uint8(a.active_mtu),
		MaxMTU:        uint8(a.max_mtu),
		SubnetManager: uint16(a.sm_lid),
		Gbps:          lanes[a.active_width] * laneGbps[a.active_speed],
		PKeys:         int(a.pkey_tbl_len),
		MaxMessage:    uint32(a.max_msg_sz),
		GIDs:          int(a.gid_tbl_len),
	}, nil
}

// A GID is one of a port's global addresses.
type GID struct {
	Index  int
	Addr   netip.Addr // always of 16 bytes
	RoCEv2 bool
}

// GID reads an entry of a port's table, and reports whether it is in use.
func (d *Device) GID(port, index int) (GID, bool) {
	var raw [16]byte
	// An empty InfiniBand entry still has the subnet's prefix.
	if C.fs_query_gid(d.context, C.uint8_t(port), C.int(index), (*C.uint8_t)(&raw[0])) != 0 || [8]byte(raw[8:]) == [8]byte{} {
		return GID{}, false
	}
	return GID{index, netip.AddrFrom16(raw), d.Attribute("ports/%d/gid_attrs/types/%d", port, index) == "RoCE v2"}, true
}

// GIDs returns the entries that are in use, of a port's table of that size.
func (d *Device) GIDs(port, size int) (gids []GID) {
	const (
		most       = 256 // an address holds its index in a byte
		longestGap = 32  // the kernel fills a table from the start, so what follows a gap this long is empty
	)
	entries := make([]C.struct_fs_gid_entry, max(1, size*d.Ports))
	if n := C.fs_gid_table(d.context, &entries[0], C.size_t(len(entries))); n >= 0 {
		for _, e := range entries[:n] {
			if int(e.port_num) == port && e.gid_index < most {
				gids = append(gids, GID{int(e.gid_index), netip.AddrFrom16(*(*[16]byte)(unsafe.Pointer(&e.gid))), e.gid_type == C.FS_GID_TYPE_ROCE_V2})
			}
		}
		return gids
	}
	for i := 0; i < min(size, most) && (len(gids) == 0 || i <= gids[len(gids)-1].Index+longestGap); i++ {
		if gid, ok := d.GID(port, i); ok {
			gids = append(gids, gid)
		}
	}
	return gids
}

// PKey reads an entry of a port's table of partition keys. An empty one is 0.
func (d *Device) PKey(port, index int) uint16 {
	return uint16(C.fs_pkey(d.context, C.uint8_t(port), C.int(index)))
}
