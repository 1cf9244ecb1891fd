package calls

import (
	"context"
	"slices"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/trace"
)

// A flow bounds the requests of one function between this PE and another, in each direction.
//
// A request counts from when it is made until its handler has returned. A producer, which is any goroutine
// but a handler, waits while a window's worth is outstanding. The target sends a credit for every quarter of one.
//
// A handler never waits for credit: its own return may be what the target's handler waits for. It overdraws the
// window instead. While it does, its function's credits say "pause", which stops the producers that feed it.
// Handlers ignore a pause too, so every overdraft is worked off, and every pause ends.
type flow struct {
	fn   *Func
	pe   int
	peer *peer

	// Towards the peer. credited and paused are written under node.mu.
	sent, credited atomic.Uint64
	paused         atomic.Bool
	overdrawnBy    []*Func // those whose handlers have overdrawn it, under node.mu

	// From the peer.
	handled atomic.Uint64
	pausing bool // in fn.pausing, under node.mu
}

// requestCost is what a request counts for beside its argument: its place in a queue.
const requestCost = 80

// windowFor keeps what all PEs can queue for one function of one PE to 16 MiB, in teams of up to 256.
func windowFor(pes int) uint64 { return uint64(min(max(16<<20/pes, 64<<10), 512<<10)) }

func (f *Func) flow(pe int) *flow {
	if fl := f.flows[pe].Load(); fl != nil {
		return fl
	}
	f.flows[pe].CompareAndSwap(nil, &flow{fn: f, pe: pe, peer: f.node.peer(f.ranks[pe])})
	return f.flows[pe].Load()
}

func (fl *flow) header(k kind, id uint64) header {
	return header{kind: k, from: fl.fn.me, fn: fl.fn.id, id: id}
}

func (fl *flow) outstanding() uint64 {
	credited := fl.credited.Load() // first, so that it is not ahead
	return fl.sent.Load() - credited
}

func (fl *flow) open() bool { return fl.outstanding() < fl.fn.window && !fl.paused.Load() }

// admit counts a request with an argument of that size, once there is room. Producers that find room at the
// same moment all go on, so the window is passed by at most one request for each goroutine.
func (fl *flow) admit(ctx context.Context, size int) error {
	if !fl.open() {
		if err := fl.awaitCredit(ctx); err != nil {
			return err
		}
	}
	fl.count(size)
	return nil
}

func (fl *flow) count(size int) { fl.sent.Add(uint64(size) + requestCost) }

func (fl *flow) awaitCredit(ctx context.Context) error {
	f, n := fl.fn, fl.fn.node
	if w := n.currentWorker(); w != nil {
		fl.overdraw(w.fn)
		return nil
	}
	fl.peer.push()
	wait := engine.Wait{Ctx: ctx, Ranks: f.ranks[fl.pe : fl.pe+1], Class: trace.WaitFlush, Detail: f.words.credit}
	// A closed function takes in no more credits.
	if err := n.pool.Wait(&wait, func() bool { return fl.open() || f.closed.Load() }); err != nil || !f.closed.Load() {
		return err
	}
	return errClosed
}

func (fl *flow) overdraw(by *Func) {
	if fl.outstanding() < 2*fl.fn.window {
		return
	}
	n := fl.fn.node
	n.mu.Lock()
	defer n.mu.Unlock()
	// Again under the lock, so that the credit which ends the overdraft is still to come.
	if !slices.Contains(fl.overdrawnBy, by) && fl.outstanding() >= fl.fn.window {
		fl.overdrawnBy = append(fl.overdrawnBy, by)
		by.overdrafts++
	}
}

// credit takes in a credit, under node.mu.
func (fl *flow) credit(handled uint64, pause bool) {
	fl.credited.Store(handled)
	fl.paused.Store(pause)
	if fl.outstanding() < fl.fn.window {
		fl.endOverdraft()
	}
}

// endOverdraft is called under node.mu.
func (fl *flow) endOverdraft() {
	for _, by := range fl.overdrawnBy {
		if by.overdrafts--; by.overdrafts == 0 {
			for _, paused := range by.pausing {
				paused.pausing = false
				go paused.grant()
			}
			by.pausing = nil
		}
	}
	fl.overdrawnBy = nil
}

// retire counts a request whose handler has returned.
func (fl *flow) retire(size int) {
	cost, step := uint64(size)+requestCost, fl.fn.creditStep
	if handled := fl.handled.Add(cost); handled>>step != (handled-cost)>>step {
		fl.grant()
	}
}

// grant sends a credit. It reads the state under the stream's lock, so the last credit to arrive is the newest.
func (fl *flow) grant() {
	f, p, k := fl.fn, fl.peer, frameCredit
	p.mu.Lock()
	defer p.mu.Unlock()
	f.node.mu.Lock()
	if f.overdrafts > 0 {
		if k = framePause; !fl.pausing {
			fl.pausing, f.pausing = true, append(f.pausing, fl)
		}
	}
	f.node.mu.Unlock()
	if h := fl.header(k, fl.handled.Load()); p.write(&h, nil) == nil {
		_ = p.flush() // as in push
	}
}
