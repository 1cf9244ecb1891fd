package engine

import (
	"context"
	"sync"
	stdatomic "sync/atomic"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
)

// A EventCount is a futex in shared memory that costs one load to ring when nobody sleeps on it.
//
// A sleeper counts itself, reads rings and then checks its condition. A ringer makes the condition
// true with an atomic write and then reads the count. So one of them sees the other.
type EventCount struct {
	rings    uint32
	sleepers stdatomic.Uint32
}

// Ring wakes everyone who sleeps on the bell.
func (b *EventCount) Notify() {
	if b.sleepers.Load() != 0 {
		b.wakeAll()
	}
}

func (b *EventCount) wakeAll() {
	stdatomic.AddUint32(&b.rings, 1)
	sys.FutexWake(&b.rings)
}

const (
	// A sleeper's timer is a fraction of the time that it has waited, within these bounds.
	firstSleep   = 100 * time.Microsecond
	longestSleep = time.Second
	// pollingSleep is the bound when no agent would wake the sleeper for a message.
	pollingSleep = time.Millisecond
)

// sleepers keeps one goroutine in the kernel for the rank's own bell, and parks the rest in Go.
type sleepers struct {
	asleep atomic.Int32

	sleepMu   sync.Mutex
	relay     chan struct{} // closed when the one in the kernel wakes
	inKernel  bool
	watchers  int
	unmapping bool
	foreign   map[*EventCount]int // other bells that are being slept on
}

// Notify wakes the goroutines that sleep on the rank's own bell, to look at their conditions again.
// It is for whoever has changed, in Go memory, what another goroutine waits for.
func (p *Pool) Notify() {
	if p.asleep.Load() != 0 {
		p.sleepMu.Lock()
		if p.asleep.Load() != 0 { // so the segment is still mapped
			p.memory.control.bell.Notify()
		}
		p.sleepMu.Unlock()
	}
}

// rouseAll also wakes those who sleep on a collective's bell.
func (p *Pool) rouseAll() {
	p.Notify()
	p.sleepMu.Lock()
	defer p.sleepMu.Unlock()
	for bell := range p.foreign {
		bell.Notify()
	}
}

func (p *Pool) sleepTime(w *Wait, reported bool, quiet time.Duration) time.Duration {
	bound := longestSleep
	switch {
	case !p.tuning.agent:
		bound = pollingSleep
	case w.Unannounced || p.rdma != nil && w.WatchHi != 0: // a NIC wakes nobody
		bound = p.tuning.recheck
	case !reported:
		return reportAfter
	default:
		return bound
	}
	return min(max(quiet/4, firstSleep), bound)
}

// sleep sleeps once, unless done, whose result it returns, is true when it is about to.
func (p *Pool) sleep(w *Wait, reported bool, quiet time.Duration, done func() bool) bool {
	if quiet > watchAfter {
		p.watchAwaited(w)
	}
	bell, rings := p.lieDown(w)
	if bell == nil {
		p.yield(true)
		return false
	}
	defer p.getUp(w, bell)
	if w.Ctx != nil && w.Ctx.Done() != nil {
		defer context.AfterFunc(w.Ctx, p.rouseAll)()
	}
	if done() {
		return true
	}
	if p.interruption(w) != nil || p.absence(&w.Dependency) != nil || p.Poll() {
		return false
	}
	p.agent.relieve()
	if timeout := p.sleepTime(w, reported, quiet); w.Event != nil {
		sys.FutexWait(&bell.rings, rings, timeout)
	} else {
		p.sleepOnOwnBell(bell, rings, timeout)
	}
	return false
}

// sleepOnOwnBell enters the kernel, unless another goroutine is there and will pass the wake-up on.
func (p *Pool) sleepOnOwnBell(bell *EventCount, rings uint32, timeout time.Duration) {
	p.sleepMu.Lock()
	if p.inKernel && p.relay == nil {
		p.relay = make(chan struct{})
	}
	relay := p.relay
	p.inKernel = true
	p.sleepMu.Unlock()
	switch {
	case relay == nil:
		sys.FutexWait(&bell.rings, rings, timeout)
		p.sleepMu.Lock()
		if p.relay != nil {
			close(p.relay)
		}
		p.inKernel, p.relay = false, nil
		p.sleepMu.Unlock()
	case stdatomic.LoadUint32(&bell.rings) == rings:
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		select {
		case <-relay:
		case <-timer.C:
		}
	}
}

// lieDown announces a sleeper. It returns no bell if the pool's memory is going away.
func (p *Pool) lieDown(w *Wait) (bell *EventCount, rings uint32) {
	p.sleepMu.Lock()
	defer p.sleepMu.Unlock()
	if p.unmapping {
		return nil, 0
	}
	control := p.memory.control
	control.resting.Store(p.asleep.Inc())
	if bell = &control.bell; w.Event != nil {
		if bell = w.Event; p.foreign == nil {
			p.foreign = map[*EventCount]int{}
		}
		p.foreign[bell]++
	}
	bell.sleepers.Add(1)
	rings = stdatomic.LoadUint32(&bell.rings)
	if w.WatchHi != 0 {
		lo, hi := w.WatchLo, w.WatchHi
		if p.watchers++; p.watchers > 1 {
			lo, hi = min(lo, control.watchLo.Load()), max(hi, control.watchHi.Load())
		}
		control.watchLo.Store(lo)
		control.watchHi.Store(hi)
		control.watched.Store(1)
	}
	return bell, rings
}

func (p *Pool) getUp(w *Wait, bell *EventCount) {
	p.sleepMu.Lock()
	defer p.sleepMu.Unlock()
	control := p.memory.control
	bell.sleepers.Add(^uint32(0))
	if w.Event != nil {
		if p.foreign[bell]--; p.foreign[bell] == 0 {
			delete(p.foreign, bell)
		}
	}
	if w.WatchHi != 0 {
		if p.watchers--; p.watchers == 0 {
			control.watched.Store(0)
		}
	}
	control.resting.Store(p.asleep.Dec())
}

// evictSleepers returns once no goroutine sleeps, or ever will, on memory that is to be unmapped.
// The pool has failed or closed, so their waits end.
func (p *Pool) evictSleepers() {
	p.sleepMu.Lock()
	p.unmapping = true
	p.sleepMu.Unlock()
	for p.waiters.Load() != 0 {
		p.rouseAll()
		p.yield(true)
	}
}
