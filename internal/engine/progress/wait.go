package progress

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// A Wait says what a goroutine waits for: how to wake it, which losses end the wait,
// and what to tell a user who asks. What its fields point to escapes, so keep those long-lived.
//
// By default a sleeper is woken by [Loop.Notify] and by any poll that did work. OnlyMemory, Wakeup and
// Event each replace that with something narrower, which matters when there are many sleepers.
type Wait struct {
	Ctx context.Context // may be nil

	// WatchLo and WatchHi bound this rank's exposed memory that the condition reads, if any.
	// Set them with Watch. A write to that memory wakes the sleeper.
	WatchLo, WatchHi uint64
	// Wakeup, if set, is notified by whichever goroutine of this rank makes the condition true.
	Wakeup *Wakeup
	// Event, if set, is notified by whichever rank makes the condition true.
	Event *direct.EventCount

	// Ranks are those that are waited for, or a collective's members. When one is lost,
	// so is the wait. Nil means any rank.
	Ranks []int
	// Sender, if set, narrows down whom to monitor.
	Sender []int
	// Dependency, if set, ends the wait with a [job.ClosingError] when it cannot be met any more.
	Dependency job.Dependency

	Detail     string       // continues "waits ..."
	Group, Seq uint64       // of a collective
	Lock       fmt.Stringer // names the lock that is waited for
	Class      trace.WaitClass

	// OnlyMemory says that nothing but the watched memory, or a failure, can end the wait.
	OnlyMemory bool
	// Unannounced says that the condition can come true with no wake-up, as by a plain store.
	// It is then rechecked within wait.recheck.
	Unannounced bool
	// AnyWriter says that the condition reads only memory, which any rank or goroutine may write.
	// The wait fails once none of them can: see package finalize.
	AnyWriter bool

	uninterruptible bool // only the condition ends it
	blocked         bool // it is Blocked's, and has no condition
}

// Watch sets the memory that the condition reads.
func (w *Wait) Watch(mem []byte) {
	w.WatchLo = sys.Address(mem)
	w.WatchHi = w.WatchLo + uint64(len(mem))
}

// A wait spins, then yields the CPU, then sleeps.
const (
	// A spin is about 12 ns. With a core to itself, a waiter spins for longer than a round trip takes.
	ownCPUSpins         = 640
	oversubscribedSpins = 4
	pauseSpins          = 2
	// turnSpins take about as long as a yield that finds nothing else to run.
	turnSpins = 48
	// mostWork is how many fruitful polls a waiter makes between looks at its context.
	mostWork = 160
	// A lock's holder is probably running, and a waiter that gives up its CPU holds up the queue.
	lockSpins = 160

	// With a core to itself, a waiter stays awake for ownCPUYielding: that costs nobody anything, and is
	// quicker than a wake-up. When ranks outnumber CPUs it does so for a number of turns.
	ownCPUYielding       = 500 * time.Microsecond
	oversubscribedYields = 40
	// After a long stretch of work, it stays awake for a share of that, up to a limit. Ranks that compute in step
	// then never sleep, which would cost them several context switches in each step.
	workedShare, longestYielding = 4, 10 * time.Millisecond
	// Where a yield is of no use, it spins for about as long as a peer takes to wake and answer.
	ownCPUSpinning = 100 * time.Microsecond

	// A yield that takes this long has handed the CPU to something that computes. A sleeper would
	// have been woken sooner, so yielding is given up for a multiple of the time lost.
	slowYield    = 1500 * time.Microsecond
	yieldPenalty = 16
	maxPenalty   = 200 * time.Millisecond

	// queryEvery is how long a wait lasts before it queries its dependency, and between queries.
	queryEvery = longestSleep / 2
)

type waiting struct {
	spins          int
	cpus           int
	oversubscribed bool // there are more ranks than CPUs
	spareCPUs      bool
	inProcess      int // ranks in this process

	waiters       atomic.Int32 // goroutines that are past spinning
	serving       atomic.Bool  // a goroutine is in Serve
	noYieldTill   atomic.Int64
	lastSlowYield atomic.Int64
	lastEnded     atomic.Int64 // when a wait that went past spinning last ended
}

func (l *Loop) startWaiting() {
	w, near := &l.waiting, l.job.Locality()
	if w.cpus = near.CPUs; near.OnCPUs <= w.cpus { // or else a quota, which takes several files to learn, would change nothing
		w.cpus = sys.CPUs()
	}
	w.lastEnded.Store(sys.Nanotime())
	w.inProcess, w.oversubscribed, w.spareCPUs = near.InProcess, near.OnCPUs > w.cpus, 2*near.OnCPUs <= w.cpus
	switch {
	case l.hooks.Waited != nil:
	case w.oversubscribed:
		w.spins = oversubscribedSpins
	default:
		w.spins = ownCPUSpins
	}
}

// Oversubscribed reports whether this rank shares its CPUs with more ranks than there are CPUs.
func (l *Loop) Oversubscribed() bool { return l.waiting.oversubscribed }

// CPUs returns how many the rank may use.
func (l *Loop) CPUs() int { return l.waiting.cpus }

// awake counts the goroutines that are past spinning, and want a CPU.
func (l *Loop) awake() int32 { return l.waiting.waiters.Load() - l.sleepers.unwoken.Load() }

func (l *Loop) hasSpareCPU() bool {
	return l.waiting.spareCPUs || !l.waiting.oversubscribed && l.sleepers.count.Load() != 0
}

// Wait returns nil once done does, and drives the served path meanwhile. It returns an error when
// the job fails, one of w.Ranks is lost, w.Dependency cannot be met or w.Ctx ends.
// Every wait in the library is this one.
func (l *Loop) Wait(w *Wait, done func() bool) error {
	spins := l.waiting.spins
	if w.Class == trace.WaitLock && spins == oversubscribedSpins {
		spins = lockSpins
	}
	if !l.spin(spins, done) {
		return l.waitLonger(w, done)
	}
	sys.RaceAcquire()
	return nil
}

// WaitForCompletion is an uninterruptible wait, for operations on a rank. A failure ends it too, but only by
// failing them: returning at the first news could leave a buffer in use. wakeup may be nil.
func (l *Loop) WaitForCompletion(rank int, wakeup *Wakeup, done func() bool) {
	if l.spin(l.waiting.spins, done) {
		sys.RaceAcquire()
		return
	}
	_ = l.waitLonger(&Wait{Class: trace.WaitFlush, Ranks: l.job.Only(rank), Wakeup: wakeup, Detail: "for completions", uninterruptible: true}, done)
}

// spin returns true if done did, and false once it has spun its share without work.
func (l *Loop) spin(spins int, done func() bool) bool {
	for spun, worked := 0, 0; !done(); {
		switch {
		case spun >= spins || worked >= mostWork:
			return false
		case !l.served.Load():
			sys.Pause()
			spun += pauseSpins
		case l.Poll():
			spun, worked = 0, worked+1
		default:
			l.ExpectTraffic()
			spun += int(l.pollCost.Load())
		}
	}
	return true
}

func (l *Loop) waitLonger(w *Wait, done func() bool) error {
	began := sys.Nanotime()
	l.waiting.waiters.Inc()
	var entry *waiter
	here := l.occupyCPU(began)
	defer func() {
		here.vacate()
		l.waiting.waiters.Dec()
		l.endWait(w.Class, entry, began)
	}()
	patience := l.waiting.patience(began)
	workedTurns := 0 // for which the foreign poller has put off a sleep
	for quietSince, queried, turns, now := began, began, 0, began; !done(); {
		// In this order, since a rank may close because of a loss, which is then the cause.
		if closing, err := l.job.Unmet(&w.Dependency), l.interruption(w); err != nil || closing != nil {
			if done() {
				break
			}
			if err == nil {
				l.job.DropOut(w.Dependency.ID, closing)
				return closing
			}
			return err
		}
		if entry != nil {
			if over, err := entry.answer(done); over {
				return err
			}
		}
		if now-queried > int64(queryEvery) {
			queried = now
			l.job.Query(&w.Dependency)
		}
		if entry == nil && now-began > int64(reportAfter) {
			entry = l.beginReport(w, began)
		}
		foreignWorked := now-began > int64(foreignAfter) && l.PollForeign()
		switch quiet, awake := time.Duration(now-quietSince), !l.shouldGiveWay(time.Duration(now-began)); {
		case awake && l.Poll():
			if l.spin(l.waiting.spins, done) {
				return nil
			}
			if now = sys.Nanotime(); l.awake() <= 2 { // more would only take turns at the polling lock
				quietSince, turns = now, 0
			}
		case awake && l.shouldKeepCPU(here, now, quiet):
			if l.spin(turnSpins, done) {
				return nil
			}
			if turns++; turns%goschedEvery == 0 {
				runtime.Gosched()
			}
			now = sys.Nanotime()
		case awake && l.mayYield(w, now, quiet < patience, turns):
			turns++
			now = l.timedYield(now, turns)
		case foreignWorked && workedTurns < mostWork:
			workedTurns++
			l.yield(false)
			now = sys.Nanotime()
		default:
			workedTurns = 0
			here.vacate()
			if l.sleep(w, entry != nil, quiet, done) {
				return nil
			}
			now = sys.Nanotime()
		}
	}
	return nil
}

// patience returns how long a waiter with a core to itself stays awake.
func (w *waiting) patience(now int64) time.Duration {
	return min(max(time.Duration(now-w.lastEnded.Load())/workedShare, ownCPUYielding), longestYielding)
}

// goschedEvery is how many turns pass before a lone waiter lets its rank's other goroutines run.
const goschedEvery = 32

// interruption returns why a wait should end early, or nil.
func (l *Loop) interruption(w *Wait) error {
	if w.uninterruptible {
		return nil
	}
	if l.job.Err() == nil && w.Ctx != nil && w.Ctx.Err() != nil {
		return context.Cause(w.Ctx)
	}
	if w.Ranks == nil {
		return l.job.FirstLoss(l.job.Ranks())
	}
	return l.job.FirstLoss(w.Ranks)
}

// shouldKeepCPU reports that a yield would help nobody in the job, and might give a stranger a whole time slice.
// A yield does help a rank on the same CPU, and a progress thread.
func (l *Loop) shouldKeepCPU(here occupancy, now int64, quiet time.Duration) bool {
	w := &l.waiting
	if w.oversubscribed || quiet >= ownCPUSpinning || l.awake() > 1 {
		return false
	}
	return now < w.noYieldTill.Load() || here.alone() && !l.served.Load()
}

func (l *Loop) mayYield(w *Wait, now int64, patient bool, turns int) bool {
	switch state := &l.waiting; {
	case now < state.noYieldTill.Load():
		return false
	case state.oversubscribed && w.Class == trace.WaitLock:
		return false // only one of the queue can go on, and the scheduler would not know which
	case state.oversubscribed || l.awake() > 1:
		return turns < oversubscribedYields
	default:
		return patient
	}
}

// timedYield yields, and returns the time afterwards.
func (l *Loop) timedYield(before int64, turn int) int64 {
	l.yield(turn%goschedEvery == 0)
	now, w := sys.Nanotime(), &l.waiting
	// One slow yield can be a hiccup of the host, so it takes two in a short while.
	if took := now - before; took > int64(slowYield) && w.inProcess == 1 {
		if before-w.lastSlowYield.Swap(now) < 4*took {
			w.noYieldTill.Store(now + min(yieldPenalty*took, int64(maxPenalty)))
		}
	}
	return now
}

// Yield is for a caller that spins outside Wait. It lets others run, if they have to share its CPU.
func (l *Loop) Yield() {
	if l.waiting.oversubscribed {
		l.yield(true)
	}
}

// yield lets other threads run, and other goroutines if any are likely to want to.
// Gosched is not free: it wakes an idle thread.
func (l *Loop) yield(goroutinesToo bool) {
	if goroutinesToo || l.waiting.inProcess > 1 || l.awake() > 1 {
		runtime.Gosched()
	}
	sys.Yield()
}
