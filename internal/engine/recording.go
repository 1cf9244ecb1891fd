package engine

import (
	"runtime"
	"strings"
	"sync"

	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// recording is the observer behind the statistics, the heat map and the timeline.
type recording struct {
	recorder *trace.Recorder
	timeline bool

	mu    sync.Mutex
	calls map[progress.Callers]string // since naming a stack costs several times as much as taking it
}

// mostStacks bounds that cache, which a recursive program could fill without end.
const mostStacks = 4096

var recordedKinds = [...]trace.Kind{
	am.Put: trace.Put, am.Get: trace.Get, am.Atomic: trace.Atomic,
	am.Accumulate: trace.Accumulate, am.CompareSwap: trace.Accumulate, am.Message: trace.Message,
}

// Recorder returns the rank's record of statistics and timeline, or nil.
func (p *Pool) Recorder() *trace.Recorder {
	if p.collector == nil {
		return nil
	}
	return p.collector.observer.recorder
}

func (r *recording) Op(op Op, by Path) { r.recorder.Op(recordedKinds[op.Kind], by, op.Rank, op.Bytes) }

func (r *recording) Returned(op Op, began int64) {
	if r.timeline && !op.Internal {
		ended := sys.Nanotime()
		r.recorder.Span(r.call(), began, ended)
	}
}

func (r *recording) Sync(s Sync) {
	switch ended := sys.Nanotime(); {
	case s.Kind == SyncWait:
		r.recorder.Wait(r.call(), s.Began, ended)
	case r.timeline && !s.Internal:
		r.recorder.Span(stepName(r.call(), s.Kind), s.Began, ended)
	}
}

// stepName tells a flush or a fence from the rest of a call that makes one on its way.
func stepName(call string, kind SyncKind) string {
	switch {
	case kind > SyncFence || strings.HasPrefix(call, "Flush") || call == "Quiet" || call == "Fence" && kind == SyncFence:
		return call
	case kind == SyncFence:
		return call + " (fence)"
	}
	return call + " (flush)"
}

func (*recording) Region(RegionChange) {}

// call names the library call that the calling goroutine is in.
func (r *recording) call() string {
	var stack progress.Callers
	depth := runtime.Callers(2, stack[:])
	r.mu.Lock()
	defer r.mu.Unlock()
	name, known := r.calls[stack]
	if !known {
		if len(r.calls) == mostStacks {
			clear(r.calls)
		}
		name, _ = progress.CallSiteOf(stack[:depth])
		r.calls[stack] = name
	}
	return name
}
