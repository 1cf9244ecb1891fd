package engine

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
)

// The agent polls when no waiter does, and sends batches that have waited long enough.
//
// While waiters poll, it naps without watching the transports, or each message would cost its
// sender a system call and this host a context switch. After a nap in which nobody polled,
// it arms the transports and sleeps until something arrives. A waiter that finds it so muffles it:
// it disarms them and starts the watchdog, which turns that sleep into a nap without waking it.
type agent struct {
	state    atomic.Int32
	polled   atomic.Bool // a waiter has polled since the agent last looked
	stopping atomic.Bool
	// Set under Pool.polling. While muffled, the watchdog runs.
	armed, muffled atomic.Bool

	mu     sync.RWMutex // keeps the descriptor open
	wakeup int          // an eventfd, while running
	kicks  [8]byte      // what the agent reads from it; on the stack it would escape in race builds
	on     bool
	done   chan struct{}
	dog    *watchdog // others use it without the lock if they have seen the agent napping, armed or muffled
}

const (
	agentAwake   = iota
	agentNapping // deaf, with a timer
	agentAsleep  // armed, with no timer
)

const (
	// linger is how long the agent keeps polling after a request, if that takes no CPU from the program.
	linger = 100 * time.Microsecond
	// minTick keeps a very short coalescing time from making the agent spin.
	minTick = 20 * time.Microsecond
)

func (a *agent) notePoll() {
	if !a.polled.Load() {
		a.polled.Store(true)
	}
}

// alert makes sure that the agent looks again within the coalescing time.
func (a *agent) alert() {
	if a.state.Load() == agentAsleep && a.state.CompareAndSwap(agentAsleep, agentAwake) {
		a.kick()
	}
}

// relieve hands polling over to the agent, for a waiter that is about to sleep.
func (a *agent) relieve() {
	a.polled.Store(false)
	if a.state.CompareAndSwap(agentNapping, agentAwake) {
		a.dog.interrupt()
	} else if a.muffled.Load() && a.muffled.Swap(false) {
		a.kick()
	}
}

// kick wakes the agent, however it rests.
func (a *agent) kick() {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if a.on {
		a.dog.interrupt()
		_, _ = unix.Write(a.wakeup, []byte{1, 7: 0})
	}
}

func (p *Pool) startAgent() error {
	if !p.tuning.agent {
		return nil
	}
	wakeup, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("starting the agent: %w", sys.Explain(err))
	}
	dog, err := newWatchdog(max(p.tuning.coalesce, minTick))
	if err != nil {
		_ = unix.Close(wakeup)
		return fmt.Errorf("starting the agent: %w", sys.Explain(err))
	}
	a := &p.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wakeup, a.dog, a.on, a.done = wakeup, dog, true, make(chan struct{})
	extraProcs.acquire(config.AgentProcs.Get(p.settings))
	go p.runAgent()
	return nil
}

func (p *Pool) stopAgent() {
	a := &p.agent
	a.mu.RLock()
	on := a.on
	a.mu.RUnlock()
	if !on {
		return
	}
	a.stopping.Store(true)
	a.kick()
	<-a.done
	p.lockPolling() // so that no waiter is still feeding it
	a.armed.Store(false)
	a.muffled.Store(false)
	_ = a.dog.timer.Close()
	p.polling.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.on = false
	_ = unix.Close(a.wakeup)
	extraProcs.release()
}

func (p *Pool) runAgent() {
	a := &p.agent
	defer close(a.done)
	runtime.LockOSThread() // and the thread ends with it, since its scheduling is changed
	sys.ShortSlice()
	naps := napper{pool: p}
	defer naps.stop()
	var fds []unix.PollFd
	var busyUntil, sendAt int64 // sendAt is 0 while no batch is known to wait
	for !a.stopping.Load() {
		now := sys.Nanotime()
		if sendAt != 0 && now >= sendAt {
			p.sendGathered()
			sendAt = 0
		}
		if sendAt == 0 && p.anyGathered.Load() {
			sendAt = now + int64(p.tuning.coalesce)
		}
		switch attended := a.polled.Swap(false); {
		case attended:
			sys.Yield() // to the waiter that it may have preempted just as its reply came
			naps.take()
		case p.pollAlone():
			if p.hasSpareCPU() {
				busyUntil = now + int64(linger)
			}
		case now < busyUntil:
			sys.Yield()
		default:
			fds = append(fds[:0], unix.PollFd{Fd: int32(a.wakeup), Events: unix.POLLIN}, unix.PollFd{Fd: int32(a.dog.fd), Events: unix.POLLIN})
			fds = p.restAgent(fds, sendAt != 0, time.Duration(sendAt-now))
		}
	}
}

func (p *Pool) pollAlone() bool {
	p.lockPolling()
	return p.pollAndUnlock()
}
