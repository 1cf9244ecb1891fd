package sys

import (
	"sync"
	"unsafe"
)

// runtimePanic mirrors the start of the runtime's record of a panic, which lies on the goroutine's stack.
type runtimePanic struct {
	valueType, value uintptr
	earlier          *runtimePanic
	_                [8]uintptr
	recovered        bool
}

// latestPanic returns the calling goroutine's record, or nil. Its g points to it, after the stack's bounds and guards.
//
//go:nocheckptr
func latestPanic() *runtimePanic {
	address := Goroutine() + 4*unsafe.Sizeof(uintptr(0))
	if p := *(**runtimePanic)(*(*unsafe.Pointer)(unsafe.Pointer(&address))); onStack((*byte)(unsafe.Pointer(p))) {
		return p
	}
	return nil
}

// mirrorHolds tries the mirror on a real panic, since no release of Go promises the layout.
var mirrorHolds = sync.OnceValue(func() bool {
	holds := make(chan bool)
	go func() {
		value := new(int64)
		defer func() {
			p := latestPanic()
			before := p != nil && p.value == uintptr(unsafe.Pointer(value)) && p.earlier == nil && !p.recovered
			_ = recover()
			holds <- before && p.recovered
		}()
		panic(value)
	}()
	return <-holds
})

// Recovered reports whether the calling goroutine is in a deferred function, and every panic that led there has been
// recovered. A stack trace shows a panic until that function returns. Where it cannot tell, the answer is false.
func Recovered() bool {
	if !mirrorHolds() {
		return false
	}
	latest := latestPanic()
	for p := latest; p != nil; p = p.earlier {
		if !p.recovered {
			return false
		}
	}
	return latest != nil
}
