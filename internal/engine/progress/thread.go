package progress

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

// thread is the progress thread. The package's comment tells its states.
type thread struct {
	state    atomic.Int32
	polled   atomic.Bool // a waiter has polled since the thread last looked
	stopping atomic.Bool
	// Set under the polling lock. disarmed means that a waiter has undone armed, and started the watchdog.
	armed, disarmed atomic.Bool

	mu       sync.RWMutex // keeps the descriptor open
	eventFD  int          // while running
	events   [8]byte      // what the thread reads from it; on the stack it would escape in race builds
	running  bool
	done     chan struct{}
	watchdog *watchdog // others use it without the lock if they have seen a timed sleep, armed or disarmed
}

const (
	awake        = iota
	inTimedSleep // not watching the transports
	inArmedSleep // with no timer
)

const (
	// spinAfterWork is how long the thread keeps polling after a request, if that takes no CPU from the program.
	spinAfterWork = 100 * time.Microsecond
	// minTick keeps a very short coalescing time from making the thread spin.
	minTick = 20 * time.Microsecond
)

func (t *thread) notePoll() {
	if !t.polled.Load() {
		t.polled.Store(true)
	}
}

// Alert makes sure that the progress thread polls again within the coalescing time.
func (l *Loop) Alert() {
	if t := &l.thread; t.state.Load() == inArmedSleep && t.state.CompareAndSwap(inArmedSleep, awake) {
		t.wake()
	}
}

// HandOff leaves polling to the progress thread, for a goroutine that is about to stop.
func (l *Loop) HandOff() {
	t := &l.thread
	t.polled.Store(false)
	if t.state.CompareAndSwap(inTimedSleep, awake) {
		t.watchdog.interrupt()
	} else if t.disarmed.Load() && t.disarmed.Swap(false) {
		t.wake()
	}
}

// wake ends either kind of sleep.
func (t *thread) wake() {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.running {
		t.watchdog.interrupt()
		_, _ = unix.Write(t.eventFD, []byte{1, 7: 0})
	}
}

func (l *Loop) startThread() error {
	if !l.hasAgent {
		return nil
	}
	eventFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("starting the agent: %w", sys.Explain(err))
	}
	long, short := max(l.coalesce, minTick), max(l.coalesce/shortDivisor, minTick)
	if l.waiting.oversubscribed { // a waiter is often absent then, for want of a CPU
		short = long
	}
	watchdog, err := newWatchdog(long, short)
	if err != nil {
		_ = unix.Close(eventFD)
		return fmt.Errorf("starting the agent: %w", sys.Explain(err))
	}
	t := &l.thread
	t.mu.Lock()
	defer t.mu.Unlock()
	t.eventFD, t.watchdog, t.running, t.done = eventFD, watchdog, true, make(chan struct{})
	extraProcs.acquire(config.AgentProcs.Get(l.job.Settings))
	go l.runThread()
	return nil
}

// StopThread ends the progress thread, if there is one. No driver may be added afterwards.
func (l *Loop) StopThread() {
	t := &l.thread
	t.mu.RLock()
	running := t.running
	t.mu.RUnlock()
	if !running {
		return
	}
	t.stopping.Store(true)
	t.wake()
	<-t.done
	l.Lock() // so that no waiter is still feeding the watchdog
	t.armed.Store(false)
	t.disarmed.Store(false)
	_ = t.watchdog.timer.Close()
	l.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = false
	_ = unix.Close(t.eventFD)
	extraProcs.release()
}

func (l *Loop) runThread() {
	t := &l.thread
	defer close(t.done)
	runtime.LockOSThread() // and the thread ends with it, since its scheduling is changed
	sys.ShortSlice()
	timed := timedSleeper{loop: l}
	defer timed.stop()
	var fds []unix.PollFd
	var spinUntil, sendAt int64 // sendAt is 0 while no batch is known to wait
	for !t.stopping.Load() {
		now := sys.Nanotime()
		if sendAt != 0 && now >= sendAt {
			l.sendOverdue()
			sendAt = 0
		}
		if sendAt == 0 && l.coalescing.any.Load() {
			sendAt = now + int64(l.coalesce)
		}
		switch waitersPoll := t.polled.Swap(false); {
		case waitersPoll:
			sys.Yield() // to the waiter that it may have preempted just as its reply came
			timed.sleep()
		case l.pollAlone():
			if l.hasSpareCPU() {
				spinUntil = now + int64(spinAfterWork)
			}
		case now < spinUntil:
			sys.Yield()
		default:
			fds = append(fds[:0], unix.PollFd{Fd: int32(t.eventFD), Events: unix.POLLIN}, unix.PollFd{Fd: int32(t.watchdog.fd), Events: unix.POLLIN})
			fds = l.armedSleep(fds, sendAt != 0, time.Duration(sendAt-now))
		}
	}
}

func (l *Loop) pollAlone() bool {
	l.Lock()
	return l.pollAndUnlock()
}
