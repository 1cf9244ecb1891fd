package sys

// Goroutine identifies the calling goroutine among those that are alive. A later one may get the same value.
func Goroutine() uintptr
