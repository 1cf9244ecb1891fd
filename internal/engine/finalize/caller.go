package finalize

import (
	"iter"
	"runtime"
	"strings"

	"github.com/farside/farside/internal/sys"
)

const (
	module = "github.com/farside/farside/"
	self   = module + "internal/engine/finalize."
)

// A Caller says how a program has come to call Close.
type Caller struct {
	deferred bool // Close itself is the deferred call, so nothing reads its result
	inRun    bool // it is on the goroutine of Run's function
	endsRun  bool // that function itself has deferred it

	panicking    bool // and has not recovered
	libraryPanic bool // the library raised it, as shmem does to report a failure
}

// returnAddress returns where its caller's caller will return to, by the frame pointers.
// [runtime.Callers] leaves out the wrapper that the compiler puts round a deferred call.
func returnAddress() uintptr

// Inspect is called directly by a public Close, which must not be inlined.
//
//go:noinline
func Inspect() (c Caller) {
	c.deferred = strings.Contains(runtime.FuncForPC(returnAddress()-1).Name(), ".deferwrap")
	depth, raising := 0, false // of frames outside the runtime, where Close is 1 and its caller 2
	for function := range stack(1) {
		switch {
		case function == "runtime.gopanic":
			c.panicking, raising = true, true
		case strings.HasPrefix(function, "runtime."):
		default:
			if depth++; strings.HasPrefix(function, self+"Call[") && !c.inRun {
				c.inRun, c.endsRun = true, c.deferred && depth == 3
			}
			if raising {
				c.libraryPanic, raising = strings.HasPrefix(function, module+"shmem.(*job)."), false
			}
		}
	}
	c.panicking = c.panicking && !sys.Recovered()
	return c
}

// Call calls Run's function. Its frame is how [Inspect] knows that function.
//
//go:noinline
func Call[T any](f func(T) error, arg T) error { return f(arg) }

// OnStack reports whether the calling goroutine is inside a function with that full name.
func OnStack(name string) bool {
	for function := range stack(0) {
		if function == name {
			return true
		}
	}
	return false
}

// stack yields the goroutine's functions, from the caller outwards, without the first skip.
func stack(skip int) iter.Seq[string] {
	callers := make([]uintptr, 64)
	for {
		if n := runtime.Callers(2+skip, callers); n < len(callers) {
			callers = callers[:n]
			break
		}
		callers = make([]uintptr, 4*len(callers))
	}
	return func(yield func(string) bool) {
		frames := runtime.CallersFrames(callers)
		for {
			if frame, more := frames.Next(); !yield(frame.Function) || !more {
				return
			}
		}
	}
}
