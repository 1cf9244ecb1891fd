//go:build race

package sys

import (
	"runtime"
	"unsafe"
)

// RaceEnabled reports whether the race detector is built in.
const RaceEnabled = true

var raceToken uint64

// RaceRelease tells the race detector that what the caller has done happens before every later
// [RaceAcquire] in this process. It stands for synchronisation that the detector cannot see.
func RaceRelease() { runtime.RaceReleaseMerge(unsafe.Pointer(&raceToken)) }

// RaceAcquire is the other half of [RaceRelease].
func RaceAcquire() { runtime.RaceAcquire(unsafe.Pointer(&raceToken)) }
