package launchtest

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
)

// outcome is how a rank's body ended.
type outcome string

const (
	passed  outcome = "passed"
	skipped outcome = "skipped"
	failed  outcome = "failed"
)

// rankT is one rank's testing.TB. Unlike the test's own, it may stop a goroutine that the testing package did not start.
type rankT struct {
	testing.TB
	prefix string
	// stop ends the other ranks' waits. It is called before the body's deferred calls, which may be collective.
	stop func(o outcome, message string)
	ctx  context.Context

	mu       sync.Mutex
	outcome  outcome
	last     string // the latest message
	cleanups []func()
	detached bool // the test has given up on this rank, and may no longer be called
}

// run calls the body and then its cleanups.
func (t *rankT) run(body func()) outcome {
	var cancel context.CancelFunc
	t.ctx, cancel = context.WithCancel(t.TB.Context())
	t.guard(body)
	cancel()
	for {
		t.mu.Lock()
		n := len(t.cleanups)
		if n == 0 {
			t.mu.Unlock()
			break
		}
		cleanup := t.cleanups[n-1]
		t.cleanups = t.cleanups[:n-1]
		t.mu.Unlock()
		t.guard(cleanup)
	}
	result := t.result()
	if result != passed {
		t.announce()
	}
	return result
}

// guard calls f on a goroutine of its own, and survives its panic or Goexit.
func (t *rankT) guard(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		returned := false
		defer func() {
			if p := recover(); p != nil {
				t.Errorf("panic: %v\n%s", p, debug.Stack())
			} else if !returned && t.result() == passed {
				t.Error("the body called runtime.Goexit")
			}
			if !returned {
				t.announce()
			}
		}()
		f()
		returned = true
	}()
	<-done
}

func (t *rankT) announce() {
	t.mu.Lock()
	message := t.last
	t.mu.Unlock()
	t.stop(t.result(), message)
}

func (t *rankT) result() outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome == "" {
		return passed
	}
	return t.outcome
}

func (t *rankT) detach() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.detached = true
}

func (t *rankT) log(message string) {
	t.Helper()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last = strings.TrimSuffix(message, "\n"); !t.detached {
		t.TB.Log(t.prefix + t.last)
	}
}

func (t *rankT) Context() context.Context { return t.ctx }
func (t *rankT) Failed() bool             { return t.result() == failed }
func (t *rankT) Skipped() bool            { return t.result() == skipped }

func (t *rankT) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *rankT) Fail() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome = failed
}

func (t *rankT) FailNow() {
	t.Fail()
	t.announce()
	runtime.Goexit()
}

func (t *rankT) SkipNow() {
	t.mu.Lock()
	if t.outcome != failed {
		t.outcome = skipped
	}
	t.mu.Unlock()
	t.announce()
	runtime.Goexit()
}

func (t *rankT) Log(args ...any)   { t.Helper(); t.log(fmt.Sprintln(args...)) }
func (t *rankT) Error(args ...any) { t.Helper(); t.Log(args...); t.Fail() }
func (t *rankT) Fatal(args ...any) { t.Helper(); t.Log(args...); t.FailNow() }
func (t *rankT) Skip(args ...any)  { t.Helper(); t.Log(args...); t.SkipNow() }

func (t *rankT) Logf(format string, args ...any)   { t.Helper(); t.log(fmt.Sprintf(format, args...)) }
func (t *rankT) Errorf(format string, args ...any) { t.Helper(); t.Logf(format, args...); t.Fail() }
func (t *rankT) Fatalf(format string, args ...any) {
	t.Helper()
	t.Logf(format, args...)
	t.FailNow()
}
func (t *rankT) Skipf(format string, args ...any) {
	t.Helper()
	t.Logf(format, args...)
	t.SkipNow()
}
