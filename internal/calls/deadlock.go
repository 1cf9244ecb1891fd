package calls

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/shmem"
)

// A Serial handler that waits holds up its function's queue, and the call that it waits for may depend on one in
// that queue. Such circles are found by edge chasing, after Chandy, Misra and Haas.
//
// A Serial handler whose wait lasts sends a probe after its call. At the target, the call is held up by the handler
// that runs it or, if it is still queued, by the one in front. If that handler waits too, the probe goes on after
// its call. A probe that comes back to the wait that began it has found calls none of which can end, and that wait fails.
// Probes are sent again and again, since a circle may close later.
type handlerWait struct {
	call   *flow
	id     uint64
	cancel context.CancelCauseFunc // if it sends probes
}

const (
	firstProbe   = 10 * time.Millisecond
	slowestProbe = time.Second
	// maxHops ends a probe that has run into a circle of others.
	maxHops = 1 << 12
)

type probe struct {
	Rank, ID, Hops uint64 // the first two name the call that began it
}

// excludes reports whether w, which may be nil, keeps every other call of f on a PE from starting.
func (w *worker) excludes(f *Func, pe int) bool {
	return w != nil && w.fn == f && f.Serial && pe == f.me
}

func (w *worker) deadlock(f *Func, pe int) error {
	return agree.Worded(fmt.Sprintf("deadlock: %s on PE %d is Serial, and waits for a call of %s on PE %d that cannot end until it returns",
		w.fn.words.handler, w.fn.me, f.Name, pe), shmem.ErrBusy)
}

// beginWait notes what a handler waits for, until end. The context that it returns also ends with a deadlock.
func (w *worker) beginWait(ctx context.Context, c *Call) (_ context.Context, end func()) {
	n, wait := w.node, &handlerWait{call: c.flow, id: c.id}
	var timer *time.Timer
	n.mu.Lock()
	defer n.mu.Unlock()
	if w.waiting = wait; w.fn.Serial {
		ctx, wait.cancel = context.WithCancelCause(ctx)
		pause := firstProbe
		timer = time.AfterFunc(pause, func() {
			wait.send(probe{Rank: uint64(n.pool.Rank()), ID: wait.id})
			n.mu.Lock()
			defer n.mu.Unlock()
			if pause = min(2*pause, slowestProbe); w.waiting == wait {
				timer.Reset(pause)
			}
		})
	}
	return ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if w.waiting = nil; timer != nil {
			timer.Stop()
			wait.cancel(nil)
		}
	}
}

func (wait *handlerWait) send(p probe) {
	encoded, _ := binary.Append(nil, binary.LittleEndian, p)
	_ = wait.call.peer.post(wait.call.header(frameProbe, wait.id), encoded) // as in push
}

// followProbe takes a probe one step, under node.mu.
func (n *node) followProbe(fl *flow, id uint64, encoded []byte) (ok bool) {
	var p probe
	if _, err := binary.Decode(encoded, binary.LittleEndian, &p); err != nil {
		return false
	}
	switch w := n.holderOf(fl, id); {
	case w == nil || w.waiting == nil:
	case p.Rank == uint64(n.pool.Rank()) && p.ID == w.waiting.id && w.waiting.cancel != nil:
		w.waiting.cancel(w.deadlock(w.waiting.call.fn, w.waiting.call.pe))
	case p.Hops < maxHops:
		p.Hops++
		go w.waiting.send(p)
	}
	return true
}

// holderOf returns the worker whose handler must return before a call can end, or nil.
func (n *node) holderOf(fl *flow, id uint64) *worker {
	if !fl.fn.Serial || fl.findQueued(id) == nil {
		return n.findRunning(fl, id)
	}
	for _, w := range n.workers {
		if w.fn == fl.fn {
			return w
		}
	}
	return nil
}
