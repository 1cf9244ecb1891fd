package sys

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestMovingLeavesTheAffinityMaskAsItWas(t *testing.T) {
	runtime.LockOSThread() // and the thread ends with the test, since its mask is changed
	var before, after unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &before))
	offered := 0
	require.Equal(t, before.Count() > 1, MoveToCPU(func(int) bool { offered++; return false }))
	require.Equal(t, before.Count()-1, offered)
	require.NoError(t, unix.SchedGetaffinity(0, &after))
	require.Equal(t, before, after)

	var bound unix.CPUSet
	bound.Set(CurrentCPU())
	require.NoError(t, unix.SchedSetaffinity(0, &bound))
	require.False(t, MoveToCPU(func(int) bool { return true }), "a bound rank stays where it was put")
	require.True(t, bound.IsSet(CurrentCPU()))
}
