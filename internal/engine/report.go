package engine

import (
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// reportAfter is how long a wait lasts before it is worth a look at the stack.
const reportAfter = 20 * time.Millisecond

// A Reporter adds what it knows to the rank's status: locks held, collectives entered.
// It is called on another goroutine.
type Reporter interface{ Report(*status.Report) }

type reporters struct {
	mu      sync.Mutex
	all     map[Reporter]struct{}
	waiters map[*waiter]struct{}
}

type waiter struct {
	Wait
	began   int64
	callers [24]uintptr
	depth   int
}

// AddReporter registers r until RemoveReporter, after which it is not being called.
func (p *Pool) AddReporter(r Reporter) {
	p.reporters.mu.Lock()
	defer p.reporters.mu.Unlock()
	if p.reporters.all == nil {
		p.reporters.all = map[Reporter]struct{}{}
	}
	p.reporters.all[r] = struct{}{}
}

// RemoveReporter undoes AddReporter.
func (p *Pool) RemoveReporter(r Reporter) {
	p.reporters.mu.Lock()
	defer p.reporters.mu.Unlock()
	delete(p.reporters.all, r)
}

func (p *Pool) beginReport(w *Wait, began int64) *waiter {
	entry := &waiter{Wait: *w, began: began}
	entry.depth = runtime.Callers(2, entry.callers[:])
	p.reporters.mu.Lock()
	defer p.reporters.mu.Unlock()
	if p.reporters.waiters == nil {
		p.reporters.waiters = map[*waiter]struct{}{}
	}
	p.reporters.waiters[entry] = struct{}{}
	return entry
}

func (p *Pool) endWait(w *Wait, entry *waiter, began int64) {
	sys.RaceAcquire()
	now := sys.Nanotime()
	trace.Waited(w.Class, now-began)
	if p.recorder != nil {
		var callers [24]uintptr
		call, _ := callSite(callers[:runtime.Callers(2, callers[:])])
		p.recorder.Wait(call, began, now)
	}
	if entry != nil {
		p.reporters.mu.Lock()
		defer p.reporters.mu.Unlock()
		delete(p.reporters.waiters, entry)
	}
}

// Report says what the rank waits for, and what it holds.
func (p *Pool) Report() status.Report {
	report := status.Report{Rank: p.rank, Host: p.cards[p.rank].hostName(), Collectives: map[uint64]uint64{}}
	p.reporters.mu.Lock()
	defer p.reporters.mu.Unlock()
	for r := range p.reporters.all {
		r.Report(&report)
	}
	oldestFirst := func(a, b *waiter) int { return int(a.began - b.began) }
	for _, w := range slices.SortedFunc(maps.Keys(p.reporters.waiters), oldestFirst) {
		report.Waits = append(report.Waits, p.describe(w))
	}
	return report
}

func (p *Pool) describe(w *waiter) status.Wait {
	wait := status.Wait{
		Detail: w.Detail, Ranks: slices.Clone(w.Ranks), Group: w.Group, Seq: w.Seq,
		Waited: time.Duration(sys.Nanotime() - w.began),
	}
	wait.Call, wait.Where = callSite(w.callers[:w.depth])
	switch offset := w.WatchLo - p.Heap().base; {
	case w.steadfast && p.tuning.agent:
		// The target's agent ends this wait whatever its program does, so it is no part of a deadlock.
		wait.Detail, wait.Ranks = fmt.Sprintf("%s from rank %d", w.Detail, w.Ranks[0]), nil
	case w.Lock != nil:
		wait.Lock = w.Lock.String()
	case offset < uint64(p.Heap().Size()):
		wait.Detail += fmt.Sprintf(" (at heap+%#x)", offset)
	}
	return wait
}

// libraryPackages are those whose frames are not the user's, beside the ones under internal/.
var libraryPackages = []string{"wpool", "atomics", "shmem", "shmem/convey", "osc"}

const module = "github.com/farside/farside/"

// callSite finds the outermost call into the library, and the user's line that made it.
func callSite(callers []uintptr) (call, where string) {
	frames := runtime.CallersFrames(slices.Clone(callers))
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name := strings.ReplaceAll(frame.Function, "[...]", "")
		pkg, _, _ := strings.Cut(strings.TrimPrefix(name, module), ".")
		inLibrary := strings.HasPrefix(name, module+"internal/") || strings.HasPrefix(name, module) && slices.Contains(libraryPackages, pkg)
		inLibrary = inLibrary || strings.HasPrefix(frame.File, module+"capi/") // its package is main
		switch last := name[strings.LastIndexByte(name, '.')+1:]; {
		case strings.HasPrefix(name, "runtime.") || strings.HasPrefix(name, "sync.") || strings.HasPrefix(name, "_cgoexp_"):
		case !inLibrary || strings.HasSuffix(frame.File, "_test.go"):
			return call, fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		case last != "" && last[0] >= 'A' && last[0] <= 'Z':
			call = last
		}
	}
	return call, ""
}

// CallSite names the library call that the calling goroutine is in, and the user's line that made it.
func CallSite() (call, where string) {
	var callers [24]uintptr
	return callSite(callers[:runtime.Callers(2, callers[:])])
}
