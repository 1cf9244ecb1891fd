package fakeverbs

// #include "fake.h"
import "C"

import (
	"cmp"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// Install replaces libibverbs for the rest of the process. No device may be open. A run that was promised
// a real device skips the test, so that the tests after it still get that.
func Install(t testing.TB, h Host) {
	t.Helper()
	if rig.Requested("verbs") {
		t.Skip("this run is for a real device")
	}
	require.Zero(t, Count().Live, "an earlier test left something open")
	if h.Devices == nil {
		h.Devices = []Device{{Name: "fake0"}}
	}
	host := C.struct_fake_host{devices: C.int(len(h.Devices)), old_library: C.bool(h.OldLibrary), slow_atomics: C.bool(h.SlowAtomics)}
	for i, d := range h.Devices {
		host.device[i] = d.inC(t)
	}
	C.fake_install(&host) //nolint:gocritic // it reads what cgo makes of the call
	require.NoError(t, ibv.Imitate(unsafe.Pointer(C.fake_finder())))
}

var standingIn sync.Mutex

// StandIn installs a plain host, unless the run was promised a real device or there is an imitation already.
func StandIn(t testing.TB) {
	t.Helper()
	standingIn.Lock()
	defer standingIn.Unlock()
	if !rig.Requested("verbs") && !ibv.Imitated() {
		Install(t, Host{})
	}
}

func (d Device) inC(t testing.TB) C.struct_fake_device {
	c := C.struct_fake_device{
		slow: C.bool(d.Slow), fabric: C.int(d.Fabric), max_qp: C.int(cmp.Or(d.QueuePairs, 1<<17)),
		no_pairs: C.bool(d.NoPairs), no_memory: C.bool(d.NoMemory), pkeys: [len(C.struct_fake_device{}.pkeys)]C.uint16_t{0xffff},
	}
	setString(c.device.name[:], d.Name)
	for i, key := range d.PKeys {
		c.pkeys[i] = C.uint16_t(key)
	}
	if d.IP != "" {
		c.ethernet = true
		for i, b := range netip.MustParseAddr(d.IP).As16() {
			c.ip[i] = C.uint8_t(b)
		}
	}
	sysfs := t.TempDir()
	setString(c.device.ibdev_path[:], sysfs)
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(sysfs, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(sysfs, name), []byte(text+"\n"), 0o600))
	}
	for i, index := range "0123" { // as fake_gid has them
		write("ports/1/gid_attrs/types/"+string(index), map[bool]string{false: "IB/RoCE v1", true: "RoCE v2"}[d.IP != "" && i%2 == 1])
	}
	for name, text := range d.Sysfs {
		write(name, text)
	}
	return c
}

func setString(dst []C.char, s string) {
	for i := range min(len(s), len(dst)-1) {
		dst[i] = C.char(s[i])
	}
}

// Count returns the counts so far.
func Count() Counts {
	c := C.fake_count()
	return Counts{
		Pairs: int(c.pairs), MostPairs: int(c.most_pairs), GIDQueries: int(c.gid_queries), ForkInits: int(c.fork_inits),
		Registrations: int(c.registrations), Registered: int64(c.registered), Timeouts: int(c.timeouts), Live: int(c.live),
		TrafficClass: int(c.traffic_class), ServiceLevel: int(c.service_level), PKeyIndex: int(c.pkey_index),
	}
}

// LoseLastPacket drops the next request that has no other behind it.
func LoseLastPacket() { C.fake_lose_last() }

// Outage makes the fabric drop every packet, or ends that.
func Outage(on bool) { C.fake_outage(C.bool(on)) }

// LimitPairs makes the device refuse a queue pair to a rank that holds that many, as if other programs had the rest.
func LimitPairs(most int) { C.fake_limit_pairs(C.int(most)) }
