package ofi

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport/ofi/fi"
	"github.com/farside/farside/launcher/launchtest"
)

type processState struct {
	handlers [unix.SIGSYS + 1]uint64
	cpus     unix.CPUSet
}

func stateOfProcess(t testing.TB) (s processState) {
	for signal := range s.handlers[1:] {
		var action [4]uint64 // the kernel's, which starts with the handler
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal+1), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
		require.Zero(t, errno)
		s.handlers[signal+1] = action[0]
	}
	require.NoError(t, unix.SchedGetaffinity(0, &s.cpus))
	return s
}

// Debian's libfabric links PSM, whose library takes six signals as it loads.
func TestTheProcessKeepsItsSignalsAndItsCPUs(t *testing.T) {
	rig.OnRequest(t, "ofi")
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		before := stateOfProcess(t)
		r := openRank(t, g)
		r.roundTrip(1-r.me, []byte{1})
		require.Equal(t, before, stateOfProcess(t))
		require.NoError(t, r.pool.Close())
	}, launchtest.Set("transports", "ofi"))
}

func TestLibfabricsCacheIsOffUnlessTheUserTurnsItOn(t *testing.T) {
	rig.OnRequest(t, "ofi")
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		if g.Rank() == 1 {
			t.Setenv("FI_MR_CACHE_MAX_COUNT", "10")
		}
		library, err := fi.Load()
		require.NoError(t, err)
		require.Equal(t, g.Rank() == 1, library.MayCache)
	})
}
