// Package allocs counts the allocations that one function makes.
//
// testing.AllocsPerRun counts the whole process's, and a rank is never alone in its process:
// a peer may be connecting to it, or closing.
package allocs

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// None fails the test if f allocates once a run or more, on its own goroutine. A first run is not counted.
// One goroutine of a process may use it at a time.
func None(t testing.TB, what string, runs int, f func()) {
	t.Helper()
	f()
	if count, where := Under("allocs.repeat", func() { repeat(runs, f) }); count >= runs {
		t.Fatalf("%s: %d allocations in %d runs\n%s", what, count, runs, where)
	}
}

func repeat(runs int, f func()) {
	for range runs {
		f()
	}
}

// Under counts the allocations, while f runs, beneath any function whose name contains that text.
func Under(function string, f func()) (count int, where string) {
	before := profile()
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	f()
	for calls, n := range profile() {
		names := calls.names()
		cutOff := calls[len(calls)-1] != 0
		if n -= before[calls]; n > 0 && (cutOff || slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, function) })) {
			count += n
			where += fmt.Sprintf("%d in %s\n", n, strings.Join(names, "\n\t"))
		}
	}
	return count, where
}

type stack [32]uintptr

func (s stack) names() (names []string) {
	frames := runtime.CallersFrames((&runtime.MemProfileRecord{Stack0: s}).Stack())
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names = append(names, frame.Function)
	}
	return names
}

func profile() map[stack]int {
	runtime.GC() // which publishes all that was allocated before it
	var records []runtime.MemProfileRecord
	n, fits := runtime.MemProfile(nil, true)
	for !fits {
		records = make([]runtime.MemProfileRecord, n+64)
		n, fits = runtime.MemProfile(records, true)
	}
	counts := map[stack]int{}
	for _, r := range records[:n] {
		counts[r.Stack0] += int(r.AllocObjects)
	}
	return counts
}
