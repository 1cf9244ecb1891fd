package calls

import (
	"runtime"
	stdatomic "sync/atomic"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
)

// The scheduler gives requests to workers. Its rule: while a request could start, some worker is searching, which
// means that it will look at ready without being told. Whoever would break the rule summons one.
//
// The first choice is the server, a worker with a thread of its own. It sleeps on a futex and has a short time slice,
// so it gets a CPU at once even from a thread that computes, which a goroutine woken by Go's scheduler would not.
// While calls follow each other closely it polls for the next, so that they cost no wake-up at all.
// Further workers are plain goroutines, which end when they find nothing to do.
//
// The fields are under node.mu.
type scheduler struct {
	ready     fifo.Queue[*Func] // those with a request that could start, in turn
	anyReady  atomic.Bool       // for the server, while it polls
	searching int
	workers   map[uintptr]*worker // by goroutine
	running   atomic.Int32        // handlers

	serverAsleep bool
	stopped      bool
	wakeUps      uint32 // the server's futex. It reads this before it unlocks, and a waker adds after locking.
}

func (f *Func) canStart() bool {
	return f.queue.Len() > 0 && f.handler != nil && (!f.Serial || f.running == 0)
}

func (s *scheduler) schedule(f *Func) {
	if !f.listed && f.helpers == 0 && f.canStart() {
		f.listed = true
		if s.ready.Push(f); s.ready.Len() == 1 {
			s.anyReady.Store(true)
		}
	}
}

// help is the worker to summon, once node.mu is released: a thread that wakes may preempt its waker.
type help uint8

const (
	helpNone help = iota
	helpServer
	helpGoroutine
)

// findHelp keeps the scheduler's rule. For a PE's calls to itself a goroutine is quicker, as the caller hands it its P.
func (s *scheduler) findHelp(own bool) help {
	if s.ready.Len() == 0 || s.searching > 0 {
		return helpNone
	}
	if s.searching++; s.serverAsleep && !own {
		s.serverAsleep = false
		return helpServer
	}
	return helpGoroutine
}

func (n *node) summon(h help) {
	switch h {
	case helpServer:
		stdatomic.AddUint32(&n.wakeUps, 1)
		sys.FutexWake(&n.wakeUps)
	case helpGoroutine:
		go n.work()
	}
}

// runReady runs requests until none can start. It is called under node.mu, by a worker that is searching.
func (w *worker) runReady() {
	for n := w.node; n.ready.Len() > 0; {
		f := n.ready.Pop()
		if f.listed = false; n.ready.Len() == 0 {
			n.anyReady.Store(false)
		}
		if f.canStart() { // unless a helper was quicker
			n.searching--
			w.runNext(f)
			n.searching++
			n.schedule(f)
		}
	}
}

// asWorker runs f under node.mu on a goroutine that counts as searching.
func (n *node) asWorker(f func(w *worker)) {
	w, id, returned := &worker{node: n}, sys.Goroutine(), false
	defer func() {
		if !returned { // a handler has called Goexit
			n.mu.Lock()
		}
		delete(n.workers, id)
		n.mu.Unlock()
	}()
	n.mu.Lock()
	n.workers[id] = w
	f(w)
	n.searching--
	returned = true
}

func (n *node) work() { n.asWorker((*worker).runReady) }

// closeTogether is the longest sleep after which the server polls for the next call. Polling for calls that come
// further apart would only take the CPU from the program, unless that waits.
const closeTogether = 100 * time.Microsecond

func (n *node) serve() {
	runtime.LockOSThread() // and the thread ends with it, since its scheduling is changed
	sys.ShortSlice()
	n.asWorker(func(w *worker) {
		for poll := false; ; {
			if w.runReady(); n.stopped {
				return
			}
			if !poll {
				poll = n.sleep() < closeTogether || n.pool.ProgramWaits()
				continue
			}
			n.mu.Unlock()
			poll = n.pool.Serve(n.anyReady.Load)
			n.mu.Lock()
		}
	})
}

// sleep is the server's, until it is summoned. It is called under node.mu, which it releases meanwhile.
func (n *node) sleep() time.Duration {
	began := sys.Nanotime()
	n.searching--
	for n.serverAsleep = true; n.serverAsleep; {
		seen := stdatomic.LoadUint32(&n.wakeUps)
		n.mu.Unlock()
		sys.FutexWait(&n.wakeUps, seen, time.Hour)
		n.mu.Lock()
	}
	return time.Duration(sys.Nanotime() - began)
}

func (n *node) stopServer() {
	n.mu.Lock()
	if n.stopped = true; n.serverAsleep {
		n.serverAsleep = false
		n.searching++
	}
	n.mu.Unlock()
	n.summon(helpServer)
}

// currentWorker returns the worker whose handler the calling goroutine is in, or nil.
func (n *node) currentWorker() *worker {
	if n.running.Load() == 0 {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.workers[sys.Goroutine()]
}

// Help polls once, and runs the requests that a Serial function then has on the calling goroutine. A producer
// that calls it often spares its rank the switches to the progress thread and the server, which share its CPU.
// The handler must not wait or make calls.
func (f *Func) Help() {
	n := f.node
	n.mu.Lock()
	f.helpers++
	n.mu.Unlock()
	n.pool.PollBetweenWork()
	n.mu.Lock()
	f.helpers--
	for left := f.queue.Len(); left > 0 && f.canStart(); left-- {
		f.helper.runNext(f)
	}
	n.schedule(f)
	help := n.findHelp(false)
	n.mu.Unlock()
	n.summon(help)
}
