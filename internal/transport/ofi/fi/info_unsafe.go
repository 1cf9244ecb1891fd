package fi

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"sync"
	"syscall"
	"unsafe"
)

// Each line compiles only if types.go agrees with the headers.
func _() {
	var same [1]struct{}
	_ = same[Local^C.FS_MR_LOCAL|(VirtualAddr^C.FS_MR_VIRT_ADDR)|(Allocated^C.FS_MR_ALLOCATED)]
	_ = same[ProviderKey^C.FS_MR_PROV_KEY|(BoundEndpoint^C.FS_MR_ENDPOINT)]
	_ = same[ForMessages^(C.FS_SEND|C.FS_RECV)|(ForRMA^(C.FS_READ|C.FS_WRITE))|(ForPeers^(C.FS_REMOTE_READ|C.FS_REMOTE_WRITE))]
	_ = same[Receive^C.FS_OFI_RECEIVE|(Send^C.FS_OFI_SEND)|(Inject^C.FS_OFI_INJECT)|(Write^C.FS_OFI_WRITE)|(Read^C.FS_OFI_READ)]
	_ = same[ContextSize^C.sizeof_struct_fs_fi_context2]
	_ = same[unsafe.Sizeof(Request{})^C.sizeof_struct_fs_ofi_request]
	_ = same[unsafe.Sizeof(Completion{})^C.sizeof_struct_fs_ofi_completion]
}

// opening is held around the calls that save and restore the process's signal handlers.
var opening sync.Mutex

var load = sync.OnceValues(func() (Library, error) {
	var why [256]C.char
	var version C.uint32_t
	var cached C.int
	if C.fs_ofi_load(&version, &cached, &why[0], C.size_t(len(why))) != 0 {
		return Library{}, errors.New(C.GoString(&why[0]))
	}
	return Library{Major: int(version >> 16), Minor: int(version & 0xffff), MayCache: cached != 0}, nil
})

// Load loads the library, once.
func Load() (Library, error) { return load() }

// errorOf translates one of libfabric's numbers, the lowest of which are errno's.
func errorOf(code C.int) error {
	if code < 256 {
		return syscall.Errno(code)
	}
	return errors.New(C.GoString(C.fs_ofi_strerror(code)))
}

func check(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", call, errorOf(max(result, -result)))
}

// eachInfo shows f what a provider offers, or what all do, until it returns false.
func eachInfo(provider string, f func(*C.struct_fs_fi_info) bool) error {
	if _, err := load(); err != nil {
		return err
	}
	name := C.CString(provider)
	defer C.free(unsafe.Pointer(name))
	opening.Lock()
	defer opening.Unlock()
	var list *C.struct_fs_fi_info
	result := C.fs_ofi_getinfo(name, &list) //nolint:gocritic // it reads what cgo generates
	if result == -C.int(syscall.ENODATA) {
		return nil
	} else if result != 0 {
		return check("fi_getinfo", result)
	}
	defer C.fs_ofi_freeinfo(list)
	for info := list; info != nil && f(info); {
		info = info.next
	}
	return nil
}

// List returns what a provider offers, or with "" what all do, in libfabric's order of preference.
// It leaves out the providers that stay on a host, such as shm.
func List(provider string) (list []Info, err error) {
	err = eachInfo(provider, func(info *C.struct_fs_fi_info) bool {
		if i := describe(info); info.caps&(C.FS_LOCAL_COMM|C.FS_REMOTE_COMM) != C.FS_LOCAL_COMM || i.IP.IsLoopback() {
			list = append(list, i)
		}
		return true
	})
	return list, err
}

func describe(info *C.struct_fs_fi_info) Info {
	bounded := func(n C.size_t) int { return int(min(n, math.MaxInt32)) }
	i := Info{
		Provider: C.GoString(info.fabric_attr.prov_name), Domain: C.GoString(info.domain_attr.name),
		Mode: Mode(info.domain_attr.mr_mode), KeyBytes: bounded(info.domain_attr.mr_key_size),
		MaxInject: bounded(info.tx_attr.inject_size), MaxTransfer: bounded(info.ep_attr.max_msg_size), ReceiveDepth: bounded(info.rx_attr.size),
	}
	if info.addr_format >= C.FS_SOCKADDR && info.addr_format <= C.FS_SOCKADDR_IN6 && info.src_addr != nil {
		i.IP = ipOf(unsafe.Slice((*byte)(info.src_addr), info.src_addrlen))
	}
	return i
}

func ipOf(sockaddr []byte) (ip netip.Addr) {
	switch {
	case len(sockaddr) >= syscall.SizeofSockaddrInet4 && binary.NativeEndian.Uint16(sockaddr) == syscall.AF_INET:
		ip, _ = netip.AddrFromSlice(sockaddr[4:8])
	case len(sockaddr) >= syscall.SizeofSockaddrInet6 && binary.NativeEndian.Uint16(sockaddr) == syscall.AF_INET6:
		ip, _ = netip.AddrFromSlice(sockaddr[8:24])
	}
	return ip
}
