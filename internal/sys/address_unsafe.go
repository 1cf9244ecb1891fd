package sys

import (
	"runtime"
	"unsafe"
)

// OnStack reports whether b lies on the calling goroutine's stack, which can move at any call.
// It does not make b escape.
func OnStack(b []byte) bool { return onStack(unsafe.SliceData(b)) }

// onStack compares p with the stack bounds at the start of the runtime's g, whose place cgo also
// relies on. It is assembly so that the stack cannot move between reading p and reading them.
//
//go:noescape
func onStack(p *byte) bool

// Prefetch asks the processor to fetch p's cache line, which is about to be written. It never faults.
//
//go:noescape
func Prefetch(p *byte)

// PrefetchBoth is Prefetch for the lines of a, and of the word after b.
//
//go:noescape
func PrefetchBoth(a, b *uint64)

// Claim is Prefetch for a line that other cores hold too. It takes the line from them.
//
//go:noescape
func Claim(p *byte)

// Unescaped returns b in a way that escape analysis cannot follow, so that keeping the result does
// not force every caller's buffer onto the heap. If b is on the stack, the result must stay there too: see [OnStack].
//
//go:nocheckptr
func Unescaped(b []byte) []byte {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	hidden := *(**byte)(unsafe.Pointer(&address))
	runtime.KeepAlive(unsafe.SliceData(b)) // until hidden holds it
	return unsafe.Slice(hidden, cap(b))[:len(b)]
}

// Address returns the address of b's first byte. It does not make b escape, so for memory on a
// stack the answer may be stale at once.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// UnescapedPointer is Unescaped for a pointer.
//
//go:nocheckptr
func UnescapedPointer[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	hidden := *(**T)(unsafe.Pointer(&address))
	runtime.KeepAlive(p)
	return hidden
}
