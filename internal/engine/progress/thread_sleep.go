package progress

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A timedSleeper takes the timed sleeps on a goroutine that is not bound to a thread, and so wakes more cheaply.
type timedSleeper struct {
	loop       *Loop
	begin, end chan struct{} // nil until the first
}

func (s *timedSleeper) sleep() {
	if s.begin == nil {
		s.begin, s.end = make(chan struct{}), make(chan struct{})
		go func() {
			defer close(s.end)
			for range s.begin {
				s.loop.timedSleep()
				s.end <- struct{}{}
			}
		}()
	}
	s.begin <- struct{}{}
	<-s.end
}

func (s *timedSleeper) stop() {
	if s.begin != nil {
		close(s.begin)
		<-s.end
	}
}

// timedSleep returns once waiters have stopped polling.
func (l *Loop) timedSleep() {
	t := &l.thread
	l.advertisePolling(true)
	defer l.advertisePolling(false)
	defer t.state.Store(awake)
	t.watchdog.reset()
	// A waiter that goes to sleep now either sees this state, or is seen to be asleep.
	if t.state.Store(inTimedSleep); l.sleepers.count.Load() != 0 && !t.polled.Load() || t.stopping.Load() {
		return
	}
	for polled := true; polled; polled = t.polled.Swap(false) {
		if l.polling.TryLock() { // the last waiter may just have left
			l.disarm()
			l.pollAndUnlock()
		}
		if !t.watchdog.wait() {
			return
		}
		l.watchdogExpired()
		l.sendOverdue()
	}
}

func (l *Loop) watchdogExpired() {
	free := l.polling.TryLock()
	if free {
		l.polling.Unlock()
	}
	l.thread.watchdog.expired(!free)
}

func (l *Loop) advertisePolling(polling bool) {
	var word uint32
	if polling {
		word = 1
	}
	if hint := &l.control.Polling; hint.Load() != word {
		hint.Store(word)
	}
}

// armedSleep sleeps in the kernel until something arrives, or a batch is due.
func (l *Loop) armedSleep(fds []unix.PollFd, sending bool, untilSend time.Duration) []unix.PollFd {
	t := &l.thread
	defer t.state.Store(awake)
	var timeout *unix.Timespec
	if sending {
		timeout = new(unix.NsecToTimespec(int64(max(untilSend, minTick))))
	} else if t.state.Store(inArmedSleep); l.coalescing.any.Load() {
		return fds
	}
	fds, armed := l.arm(fds)
	if !armed {
		l.yield(true)
		return fds
	}
	if _, _ = unix.Ppoll(fds, timeout, nil); fds[0].Revents != 0 {
		_, _ = unix.Read(t.eventFD, t.events[:])
	}
	if fds[1].Revents != 0 {
		l.watchdogExpired()
	}
	return fds
}

func (l *Loop) arm(fds []unix.PollFd) (_ []unix.PollFd, armed bool) {
	l.Lock()
	defer l.Unlock()
	l.thread.disarmed.Store(false)
	l.thread.watchdog.stop()
	l.advertisePolling(false)
	l.thread.armed.Store(true)
	for _, d := range l.drivers {
		if !d.Arm() {
			return fds, false
		}
		fds = append(fds, unix.PollFd{Fd: int32(d.WakeFD()), Events: unix.POLLIN})
	}
	return fds, len(l.resuming) == 0
}

// ExpectTraffic is for a goroutine that is about to poll for something. Were that to wake the progress
// thread, the thread would only get in its way.
func (l *Loop) ExpectTraffic() {
	if l.thread.armed.Load() && !l.waiting.oversubscribed {
		l.takeOver()
	}
}

// ExpectReply is ExpectTraffic for a caller that holds an endpoint. The reply may wake the thread meanwhile,
// which would then block on that endpoint with the polling lock held. So it is told at once that a waiter is coming.
func (l *Loop) ExpectReply() {
	l.thread.notePoll()
	l.ExpectTraffic()
}

// takeOver turns an armed sleep into a timed one. It only tries the lock, so its caller may hold any other.
func (l *Loop) takeOver() {
	if t := &l.thread; l.polling.TryLock() {
		if t.armed.Load() {
			l.disarm()
			t.watchdog.start(sys.Nanotime())
			t.disarmed.Store(true)
			l.advertisePolling(true)
		}
		l.polling.Unlock()
	}
}

func (l *Loop) disarm() {
	l.thread.armed.Store(false)
	for _, d := range l.drivers {
		if d, ok := d.(transport.Disarmer); ok {
			d.Disarm()
		}
	}
}
