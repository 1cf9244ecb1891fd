//go:build race

package sys

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// The race detector sees only Go's heap. When all of a job's ranks are in one process, their segments are there,
// and it follows each atomic on them by itself, word by word. It is then told of just two things: that bytes which
// pass through a connection carry order, and that the words on which ranks sleep and wake do not.
//
// Any other rank synchronises through memory that the detector cannot see. While the process has one, every flush,
// atomic, lock and wait is ordered with every other. That hides races, but reports no false ones.

// RaceEnabled reports whether the race detector is built in.
const RaceEnabled = true

var (
	unseenRanks              atomic.Int32
	unseenToken, streamToken uint64
)

// RaceUnseen counts the ranks whose synchronisation the detector cannot see.
func RaceUnseen(delta int32) {
	RaceIgnore()
	unseenRanks.Add(delta)
	RaceResume()
}

// RaceRelease says that what the caller has done happens before every later [RaceAcquire] in this process,
// if that has an unseen rank.
func RaceRelease() {
	if unseenRanks.Load() > 0 {
		runtime.RaceReleaseMerge(unsafe.Pointer(&unseenToken))
	}
}

// RaceAcquire is the other half of [RaceRelease].
func RaceAcquire() {
	if unseenRanks.Load() > 0 {
		runtime.RaceAcquire(unsafe.Pointer(&unseenToken))
	}
}

// RaceSend says that what the caller has done happens before every later [RaceReceive]. It is for a connection,
// whose other end may be in this process.
func RaceSend() {
	RaceRelease()
	runtime.RaceReleaseMerge(unsafe.Pointer(&streamToken))
}

// RaceReceive is the other half of [RaceSend].
func RaceReceive() {
	RaceAcquire()
	runtime.RaceAcquire(unsafe.Pointer(&streamToken))
}

// RaceIgnore keeps the detector from taking the caller's atomics for synchronisation, until [RaceResume].
func RaceIgnore() { runtime.RaceDisable() }

// RaceResume undoes [RaceIgnore].
func RaceResume() { runtime.RaceEnable() }

// RaceCopyWord copies an aligned word of 4 or 8 bytes, and reports false for anything else.
//
// A put of one word may be a flag that its target polls. So it is shown as a plain load and an atomic store, which
// conflict with everything that a plain store does, another put included, except for an atomic load.
func RaceCopyWord(dst, src []byte) bool {
	n := len(src)
	if n != 4 && n != 8 || len(dst) < n || Address(dst)%uint64(n) != 0 || OnStack(dst) {
		return false
	}
	var value uint64
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), n), src)
	word := unsafe.Pointer(unsafe.SliceData(Unescaped(dst)))
	if runtime.RaceReadRange(word, n); n == 4 {
		atomic.StoreUint32((*uint32)(word), uint32(value))
	} else {
		atomic.StoreUint64((*uint64)(word), value)
	}
	return true
}
