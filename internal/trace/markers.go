package trace

// The functions in this file do nothing. farside trace finds them by name in a running program and
// puts uprobes on them, so their names and arguments are an interface between builds. Each is called
// once the value is known, because a return probe would corrupt a stack that Go moves.
// They never grow the stack, which would run their first instruction, and so the probe, twice.

// A WaitClass says what a wait was for.
type WaitClass uint8

// The classes of wait.
const (
	WaitOther WaitClass = iota
	WaitFlush
	WaitLock
	WaitBarrier
)

// Waited marks the end of a wait that took ns nanoseconds.
//
//go:noinline
//go:nosplit
func Waited(class WaitClass, ns int64) { _, _ = class, ns }

// Registered marks that memory has been opened to peers.
//
//go:noinline
//go:nosplit
func Registered(bytes int64) { _ = bytes }

// Released marks that memory has been closed to peers.
//
//go:noinline
//go:nosplit
func Released(bytes int64) { _ = bytes }
