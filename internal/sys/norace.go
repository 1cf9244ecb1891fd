//go:build !race

package sys

// RaceEnabled reports whether the race detector is built in.
const RaceEnabled = false

// RaceUnseen does nothing without the race detector.
func RaceUnseen(int32) {}

// RaceRelease does nothing without the race detector.
func RaceRelease() {}

// RaceAcquire does nothing without the race detector.
func RaceAcquire() {}

// RaceSend does nothing without the race detector.
func RaceSend() {}

// RaceReceive does nothing without the race detector.
func RaceReceive() {}

// RaceIgnore does nothing without the race detector.
func RaceIgnore() {}

// RaceResume does nothing without the race detector.
func RaceResume() {}

// RaceCopyWord copies nothing without the race detector.
func RaceCopyWord(_, _ []byte) bool { return false }
