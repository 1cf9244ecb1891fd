//go:build !race

package sys

// RaceEnabled reports whether the race detector is built in.
const RaceEnabled = false

// RaceRelease does nothing without the race detector.
func RaceRelease() {}

// RaceAcquire does nothing without the race detector.
func RaceAcquire() {}
