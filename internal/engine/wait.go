package engine

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// A Wait says what a goroutine waits for: how to wake it, which losses end the wait,
// and what to tell a user who asks. What its fields point to escapes, so keep those long-lived.
type Wait struct {
	Ctx context.Context // may be nil

	// WatchLo and WatchHi bound this rank's exposed memory that the condition reads, if any.
	// Set them with Watch.
	WatchLo, WatchHi uint64
	// EventCount, if set, is rung by whoever makes the condition true.
	Event *EventCount
	// Unannounced says that the condition can come true with no wake-up, as by a plain store.
	// It is then rechecked within wait.recheck.
	Unannounced bool

	// Ranks are those that are waited for, or a collective's members. When one is lost,
	// so is the wait. Nil means any rank.
	Ranks []int
	// Sender, if set, narrows down whom to keep an eye on.
	Sender []int
	// Dependency, if set, ends the wait with a [ClosingError] when it cannot be met any more.
	Dependency Dependency

	Class      trace.WaitClass
	Detail     string       // continues "waits ..."
	Group, Seq uint64       // of a collective
	Lock       fmt.Stringer // names the lock that is waited for

	steadfast bool // only the condition ends it
}

// Watch sets the memory that the condition reads.
func (w *Wait) Watch(mem []byte) {
	w.WatchLo = sys.Address(mem)
	w.WatchHi = w.WatchLo + uint64(len(mem))
}

// A wait spins, then yields the CPU, then sleeps.
const (
	// A spin is about 12 ns. With a core to itself, a waiter spins for longer than a round trip takes.
	roomySpins   = 640
	crowdedSpins = 4
	pauseSpins   = 2
	// mostWork is how many fruitful polls a waiter makes between looks at its context.
	mostWork = 160
	// A lock's holder is probably running, and a waiter that gives up its CPU holds up the queue.
	lockSpins = 160

	// With a core to itself, a waiter yields for roomyYielding: that costs nobody anything, and
	// wakes faster than a sleep. In a crowd it does so for a number of turns.
	roomyYielding = 500 * time.Microsecond
	crowdedYields = 40
	// While yielding is given up, it spins instead, for about as long as an agent takes to answer.
	roomySpinning = 100 * time.Microsecond

	// A yield that takes this long has handed the CPU to something that computes. A sleeper would
	// have been woken sooner, so yielding is given up for a multiple of the time lost.
	slowYield    = 1500 * time.Microsecond
	yieldPenalty = 16
	maxPenalty   = 200 * time.Millisecond
)

type waiting struct {
	spins     int
	cpus      int
	crowded   bool // there are more ranks than CPUs
	spareCPUs bool
	inProcess int // ranks in this process

	waiters       atomic.Int32 // goroutines that are past spinning
	noYieldTill   atomic.Int64
	lastSlowYield atomic.Int64
	sleepers
}

func (p *Pool) startWaiting() {
	sharing, cpus := p.neighbours(func(c *card) uint64 { return c.cpuSet }), int(p.cards[p.rank].cpus)
	if sharing <= cpus { // or else a quota, which takes several files to learn, would change nothing
		cpus = sys.CPUs()
	}
	p.inProcess = p.neighbours(func(c *card) uint64 { return c.process })
	p.cpus, p.crowded, p.spareCPUs = cpus, sharing > cpus, 2*sharing <= cpus
	p.spins = roomySpins
	if p.crowded {
		p.spins = crowdedSpins
	}
	if p.recorder != nil {
		p.spins = 0 // so that every wait is timed
	}
}

// Oversubscribed reports whether this rank shares its CPUs with more ranks than there are CPUs.
func (p *Pool) Oversubscribed() bool { return p.crowded }

func (p *Pool) hasSpareCPU() bool { return p.spareCPUs || !p.crowded && p.asleep.Load() != 0 }

// Wait returns nil once done does, and drives the served path meanwhile. It returns an error when
// the job fails, one of w.Ranks is lost, one of w.Dependency is closing or w.Ctx ends.
// Every wait in the library is this one.
func (p *Pool) Wait(w *Wait, done func() bool) error {
	spins := p.spins
	if w.Class == trace.WaitLock && p.crowded && p.recorder == nil {
		spins = lockSpins
	}
	if !p.spin(spins, done) {
		return p.waitLonger(w, done)
	}
	sys.RaceAcquire()
	return nil
}

// spin returns true if done did, and false once it has spun its share without work.
func (p *Pool) spin(spins int, done func() bool) bool {
	for spun, worked := 0, 0; !done(); {
		switch {
		case spun >= spins || worked >= mostWork:
			return false
		case !p.served.Load():
			sys.Pause()
			spun += pauseSpins
		case p.Poll():
			spun, worked = 0, worked+1
		default:
			p.expectTraffic()
			spun += int(p.pollCost.Load())
		}
	}
	return true
}

func (p *Pool) waitLonger(w *Wait, done func() bool) (err error) {
	began := sys.Nanotime()
	p.waiters.Inc()
	var entry *waiter
	defer func() {
		p.waiters.Dec()
		p.endWait(w, entry, began)
	}()
	for quietSince, asked, yields, now := began, began, 0, began; !done(); {
		// In this order, since a rank may close because of a loss, which is then the cause.
		if closing, err := p.absence(&w.Dependency), p.interruption(w); err != nil || closing != nil {
			if done() {
				break
			}
			if err == nil {
				err = p.dropOut(w.Dependency.ID, closing)
			}
			return err
		}
		if now-asked > int64(askEvery) {
			asked = now
			p.askIfAbsent(&w.Dependency)
		}
		if entry == nil && now-began > int64(reportAfter) {
			entry = p.beginReport(w, began)
		}
		switch {
		case p.Poll():
			if p.spin(p.spins, done) {
				return nil
			}
			now = sys.Nanotime()
			quietSince, yields = now, 0
		case p.mayYield(w, now, quietSince, yields):
			yields++
			now = p.timedYield(now, yields)
		case !p.crowded && p.waiters.Load() == 1 && now-quietSince < int64(roomySpinning):
			sys.Pause()
			now = sys.Nanotime()
		default:
			if p.sleep(w, entry != nil, time.Duration(now-quietSince), done) {
				return nil
			}
			now = sys.Nanotime()
		}
	}
	return nil
}

// interruption returns why a wait should end early, or nil.
func (p *Pool) interruption(w *Wait) error {
	if w.steadfast {
		return nil
	}
	if err := p.Err(); err != nil {
		return p.afterCutOff(err)
	}
	if w.Ctx != nil && w.Ctx.Err() != nil {
		return context.Cause(w.Ctx)
	}
	if p.losses.Load() == 0 {
		return nil
	}
	if w.Ranks == nil {
		return p.FirstLoss(p.ranks)
	}
	return p.FirstLoss(w.Ranks)
}

func (p *Pool) mayYield(w *Wait, now, quietSince int64, yields int) bool {
	switch {
	case now < p.noYieldTill.Load():
		return false
	case p.crowded && w.Class == trace.WaitLock:
		return false // only one of the queue can go on, and the scheduler would not know which
	case p.crowded || p.waiters.Load() > 1:
		return yields < crowdedYields
	default:
		return now-quietSince < int64(roomyYielding)
	}
}

// timedYield yields, and returns the time afterwards.
func (p *Pool) timedYield(before int64, nth int) int64 {
	p.yield(nth%32 == 0)
	now := sys.Nanotime()
	// One slow yield can be a hiccup of the host, so it takes two in a short while.
	if took := now - before; took > int64(slowYield) && p.inProcess == 1 {
		if before-p.lastSlowYield.Swap(now) < 4*took {
			p.noYieldTill.Store(now + min(yieldPenalty*took, int64(maxPenalty)))
		}
	}
	return now
}

// Yield is for a caller that spins outside Wait. It lets others run, if they have to share its CPU.
func (p *Pool) Yield() {
	if p.crowded {
		p.yield(true)
	}
}

// yield lets other threads run, and other goroutines if any are likely to want to.
// Gosched is not free: it wakes an idle thread.
func (p *Pool) yield(goroutinesToo bool) {
	if goroutinesToo || p.inProcess > 1 || p.waiters.Load() > 1 {
		runtime.Gosched()
	}
	sys.Yield()
}
