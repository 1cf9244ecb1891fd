package engine

import (
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/transport"
)

// progress is the served path's moving part.
type progress struct {
	// served is set once there is a connection. Until then a wait polls nothing.
	served atomic.Bool
	// pollCost is what one empty poll counts for, in spins.
	pollCost atomic.Int32

	// polling is held by whoever polls, and so by the executor. Waiters only ever try it.
	polling  sync.Mutex
	wanted   atomic.Int32 // goroutines that need the lock, to which waiters give way
	pollers  []transport.Poller
	inlets   map[*inlet]struct{}
	resuming []*inlet
	regions  map[uint64]*Region
	services map[uint64]Handler
	nextKey  atomic.Uint64

	drivers drivers

	anyGathered atomic.Bool
	gatherMu    sync.Mutex
	gathered    []*endpoint // those whose batch waits for company
	spareList   []*endpoint
}

func (p *Pool) lockPolling() {
	if !p.polling.TryLock() {
		p.wanted.Inc()
		p.polling.Lock()
		p.wanted.Dec()
	}
}

// Poll makes what progress it can without waiting, and reports whether there was any.
func (p *Pool) Poll() bool {
	if !p.served.Load() {
		return false
	}
	p.agent.notePoll()
	p.sendGathered()
	if p.wanted.Load() != 0 || !p.polling.TryLock() {
		return false
	}
	if p.agent.state.Load() == agentNapping || p.agent.muffled.Load() {
		p.agent.dog.feed(p.pollCost.Load())
	}
	return p.pollAndUnlock()
}

func (p *Pool) pollAndUnlock() (worked bool) {
	for _, poller := range p.pollers {
		worked = poller.Poll() || worked
	}
	if resuming := p.resuming; len(resuming) > 0 {
		p.resuming, worked = nil, true
		for _, in := range resuming {
			in.resuming = false
			in.Ready()
		}
	}
	p.polling.Unlock()
	if worked {
		p.Notify()
	}
	return worked
}

// resumeLater has the next poll return to an inlet that has used up its turn.
func (p *Pool) resumeLater(in *inlet) {
	if !in.resuming {
		in.resuming = true
		p.resuming = append(p.resuming, in)
		p.agent.alert()
	}
}

// gather notes a batch that the next poll, or else the agent, must send.
func (p *Pool) gather(e *endpoint) {
	p.gatherMu.Lock()
	p.gathered = append(p.gathered, e)
	p.anyGathered.Store(true)
	p.gatherMu.Unlock()
	p.agent.alert()
}

func (p *Pool) sendGathered() {
	if p.anyGathered.Load() {
		p.pumpGathered()
	}
}

func (p *Pool) pumpGathered() {
	p.gatherMu.Lock()
	gathered := p.gathered
	p.gathered, p.spareList = p.spareList, nil
	p.anyGathered.Store(false)
	p.gatherMu.Unlock()
	for _, e := range gathered {
		e.lockToPoll()
		e.gathering = false
		e.pump()
		e.unlockAfterPoll()
	}
	p.gatherMu.Lock()
	p.spareList = gathered[:0]
	p.gatherMu.Unlock()
}
