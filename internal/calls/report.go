package calls

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/sys"
)

// words are what the status and the timeline say of a function. They are made once, so that a call formats nothing.
type words struct{ call, handler, answer, credit string }

func wordsFor(name string) words {
	return words{
		call: "a call of " + name, handler: "the handler of " + name,
		answer: "for an answer to " + name, credit: "for room in the queue of " + name,
	}
}

// span adds what began then, and ends now, to the timeline.
func (n *node) span(name string, began int64) {
	if recorder := n.pool.Recorder(); recorder != nil {
		recorder.Span(name, began, sys.Nanotime())
	}
}

// Report implements [engine.Reporter]. It adds what the engine cannot see: the handlers that run or are missing,
// and the callers that wait outside it.
func (n *node) Report(r *status.Report) {
	type line struct {
		call, detail string
		rank         int // awaited, or -1
	}
	lines := map[line]bool{}
	n.mu.Lock()
	for t := range n.trees {
		r.Collectives[t.tag] = t.entered.Load()
	}
	for _, w := range n.workers {
		if w.fn != nil {
			lines[line{fmt.Sprintf("%s, called by rank %d", w.fn.words.handler, w.flow.peer.rank), "", -1}] = true
		}
	}
	for _, f := range n.funcs {
		if f.handler == nil && f.queue.Len() > 0 {
			lines[line{f.words.call, "for Handle", -1}] = true
		}
	}
	for _, c := range n.pending {
		if c.parked > 0 {
			lines[line{"Call", c.flow.fn.words.answer, c.flow.peer.rank}] = true
		}
	}
	n.mu.Unlock()

	first := len(r.Waits)
	for l := range lines {
		wait := status.Wait{Call: l.call, Detail: l.detail}
		if l.rank >= 0 {
			wait.Ranks = []int{l.rank}
		}
		r.Waits = append(r.Waits, wait)
	}
	slices.SortFunc(r.Waits[first:], func(a, b status.Wait) int {
		return cmp.Or(cmp.Compare(a.Call, b.Call), cmp.Compare(a.Detail, b.Detail), slices.Compare(a.Ranks, b.Ranks))
	})
}
