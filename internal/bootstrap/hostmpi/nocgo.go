//go:build !cgo

package hostmpi

// Current is Absent, since a program without cgo holds no C library.
func Current() State { return Absent }

// FinalizeAtExit does nothing, since a program without cgo runs no exit handler.
func FinalizeAtExit(int) {}
