package engine

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A napper takes the agent's naps on a goroutine that is not bound to a thread, and so wakes more cheaply.
type napper struct {
	pool       *Pool
	begin, end chan struct{} // nil until the first nap
}

func (n *napper) take() {
	if n.begin == nil {
		n.begin, n.end = make(chan struct{}), make(chan struct{})
		go func() {
			defer close(n.end)
			for range n.begin {
				n.pool.nap()
				n.end <- struct{}{}
			}
		}()
	}
	n.begin <- struct{}{}
	<-n.end
}

func (n *napper) stop() {
	if n.begin != nil {
		close(n.begin)
		<-n.end
	}
}

// nap returns once waiters have stopped polling.
func (p *Pool) nap() {
	a := &p.agent
	p.advertise(true)
	defer p.advertise(false)
	defer a.state.Store(agentAwake)
	a.dog.reset()
	// A waiter that goes to sleep now either sees this state, or is seen to be asleep.
	if a.state.Store(agentNapping); p.asleep.Load() != 0 && !a.polled.Load() || a.stopping.Load() {
		return
	}
	for polled := true; polled; polled = a.polled.Swap(false) {
		if p.polling.TryLock() { // the last waiter may just have left
			p.disarm()
			p.pollAndUnlock()
		}
		if !a.dog.wait() {
			return
		}
		p.sendGathered()
	}
}

func (p *Pool) advertise(attended bool) {
	var word uint32
	if attended {
		word = 1
	}
	if hint := &p.memory.control.attended; hint.Load() != word {
		hint.Store(word)
	}
}

// restAgent sleeps in the kernel until something arrives, or a batch is due.
func (p *Pool) restAgent(fds []unix.PollFd, sending bool, untilSend time.Duration) []unix.PollFd {
	a := &p.agent
	defer a.state.Store(agentAwake)
	var timeout *unix.Timespec
	if sending {
		timeout = new(unix.NsecToTimespec(int64(max(untilSend, minTick))))
	} else if a.state.Store(agentAsleep); p.anyGathered.Load() {
		return fds
	}
	fds, armed := p.arm(fds)
	if !armed {
		p.yield(true)
		return fds
	}
	if _, _ = unix.Ppoll(fds, timeout, nil); fds[0].Revents != 0 {
		_, _ = unix.Read(a.wakeup, a.kicks[:])
	}
	return fds
}

func (p *Pool) arm(fds []unix.PollFd) (_ []unix.PollFd, armed bool) {
	p.lockPolling()
	defer p.polling.Unlock()
	p.agent.muffled.Store(false)
	p.agent.dog.stop()
	p.advertise(false)
	p.agent.armed.Store(true)
	for _, poller := range p.pollers {
		if !poller.Arm() {
			return fds, false
		}
		fds = append(fds, unix.PollFd{Fd: int32(poller.WakeFD()), Events: unix.POLLIN})
	}
	return fds, len(p.resuming) == 0
}

// expectTraffic is for a goroutine that is about to poll for something. Were that to wake the agent,
// the agent would only get in its way.
func (p *Pool) expectTraffic() {
	if p.agent.armed.Load() && !p.crowded {
		p.muffle()
	}
}

func (p *Pool) muffle() {
	if a := &p.agent; p.polling.TryLock() {
		if a.armed.Load() {
			p.disarm()
			a.dog.start(sys.Nanotime())
			a.muffled.Store(true)
			p.advertise(true)
		}
		p.polling.Unlock()
	}
}

func (p *Pool) disarm() {
	p.agent.armed.Store(false)
	for _, poller := range p.pollers {
		if d, ok := poller.(transport.Disarmer); ok {
			d.Disarm()
		}
	}
}
