package sys

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/rig"
)

var (
	global [16]byte
	kept   []byte
)

// staysOnStack makes the stack grow, and so move, under b.
func staysOnStack(b []byte, depth int) bool {
	var frame [1024]byte
	return OnStack(b) && OnStack(frame[1023:]) && (depth == 0 || staysOnStack(b, depth-1))
}

func TestOnStack(t *testing.T) {
	var local [16]byte
	assert.True(t, staysOnStack(local[:], 200))
	kept = make([]byte, 16)
	assert.False(t, OnStack(kept))
	assert.False(t, OnStack(global[:]))
	assert.False(t, OnStack(nil))
}

func TestBuffersDoNotEscape(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [16]byte
		if !OnStack(local[:]) || Address(local[:]) == 0 {
			kept = Unescaped(local[:])
		}
	}))
}

func TestUnescapedKeepsItsMemoryAlive(t *testing.T) {
	kept = Unescaped(bytes.Repeat([]byte{7}, 1<<20)[8:12:20])
	runtime.GC()
	assert.Equal(t, []byte{7, 7, 7, 7}, kept)
	assert.Equal(t, 12, cap(kept))
	assert.Nil(t, Unescaped(nil))
}

func TestProcessTransfers(t *testing.T) {
	page, pid := os.Getpagesize(), os.Getpid()
	mem, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { _ = unix.Munmap(mem) }()
	err = ProcessWrite(pid, Address(mem[3:]), []byte("hello"))
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		rig.Need(t, "cma", err)
	}
	require.NoError(t, err)
	assert.Equal(t, "\x00hello\x00", string(mem[2:9]))

	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [5]byte
		if ProcessRead(pid, Address(mem[3:]), local[:]) != nil || string(local[:]) != "hello" || ProcessWrite(pid, Address(mem[9:]), local[:]) != nil {
			t.Error("a transfer through the stack failed")
		}
	}))

	require.NoError(t, unix.Mprotect(mem[page:], unix.PROT_NONE))
	assert.ErrorIs(t, ProcessWrite(pid, Address(mem), make([]byte, 2*page)), unix.EFAULT, "half a transfer is no success")
	assert.NoError(t, ProcessRead(pid, 0, nil))
}

// The flag is in mapped memory, where the race detector cannot see that it orders the two goroutines.
func TestRaceAnnotationsOrderGoroutines(t *testing.T) {
	flag, err := unix.Mmap(-1, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { _ = unix.Munmap(flag) }()
	if !RaceEnabled {
		t.Skip("needs -race")
	}
	RaceUnseen(1)
	defer RaceUnseen(-1)
	shared := 0
	go func() {
		shared = 1
		RaceRelease()
		flag[0] = 1
	}()
	for flag[0] == 0 {
		runtime.Gosched()
	}
	RaceAcquire()
	assert.Equal(t, 1, shared)
}
