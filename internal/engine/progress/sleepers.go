package progress

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/sys"
)

// sleepers are a rank's sleeping goroutines. A wake-up costs the same however many there are.
//
// A sleeper prepares, looks at its condition once more, blocks, and finishes. Whoever makes the condition true
// after that look finds it prepared, and marks it woken.
//
// One that blocks becomes the leader if there is none. Only the leader enters the kernel, on the rank's event count,
// where a peer's write to watched memory wakes it. It then wakes the sleepers of the buckets that were hit.
// The others block in Go. A leader that leaves names the next, which takes over without returning to its caller.
//
// A sleeper with an event count of its own, such as a collective's, enters the kernel on that and takes no other part.
type sleepers struct {
	control      *direct.Control
	recheck      time.Duration
	deviceWrites bool

	// Written under mu. Those who only load them have first changed what a sleeper waits for.
	count   atomic.Int32
	unwoken atomic.Int32
	general atomic.Int32 // len(lists[general])

	mu       sync.Mutex
	lists    [kinds][]*sleeper
	byBucket map[direct.Bucket][]*sleeper
	armed    [direct.BucketWords]uint64 // the buckets that have sleepers: a bit that control lacks has been hit
	watchers int
	leader   *sleeper
	inKernel bool // the leader is
	refused  bool
	free     []*sleeper
}

// What wakes a sleeper, beside a write to the memory that it watches.
const (
	general = iota // Loop.Notify
	narrow         // its Wakeup, if it has one
	foreign        // its own event count
	kinds
)

// mostBuckets is how many words a sleeper may watch one by one.
const mostBuckets = 16

// A sleeper's fields are under sleepers.mu. It is reused, so a late notify may wake another wait, which is harmless.
type sleeper struct {
	wake   chan struct{} // holds one signal
	timer  *time.Timer
	notify func()

	kind, index    int // its place in lists
	woken, blocked bool
	buckets        []direct.Bucket
	wakeup         *Wakeup
	event          *direct.EventCount
	epoch          uint32
}

// A Wakeup wakes the one goroutine that waits with it, and no other. The zero value is ready.
// A second waiter is woken as if it had none, by [Loop.Notify].
type Wakeup struct{ sleeper atomic.Pointer[sleeper] }

// Notify is called once the condition is true. While nobody sleeps it is one load.
func (w *Wakeup) Notify() {
	if s := w.sleeper.Load(); s != nil {
		s.notify()
	}
}

// prepare returns nil if the rank's memory is going away.
func (all *sleepers) prepare(w *Wait) *sleeper {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.refused {
		return nil
	}
	s := all.take()
	switch {
	case w.Event != nil:
		s.kind, s.event, s.epoch = foreign, w.Event, w.Event.Prepare()
	case w.Wakeup != nil && w.Wakeup.sleeper.CompareAndSwap(nil, s):
		s.kind, s.wakeup = narrow, w.Wakeup
	case w.OnlyMemory && w.WatchHi != 0:
		s.kind = narrow
	default:
		s.kind = general
		all.general.Inc()
	}
	s.index, all.lists[s.kind] = len(all.lists[s.kind]), append(all.lists[s.kind], s)
	all.unwoken.Inc()
	all.control.Sleeping.Store(all.count.Inc())
	if w.WatchHi > w.WatchLo && s.kind != foreign {
		all.watch(s, w.WatchLo, w.WatchHi)
	}
	return s
}

func (all *sleepers) take() *sleeper {
	if last := len(all.free) - 1; last >= 0 {
		s := all.free[last]
		all.free, s.woken = all.free[:last], false
		return s
	}
	s := &sleeper{wake: make(chan struct{}, 1)}
	s.notify = func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.wake(s)
	}
	return s
}

func (all *sleepers) watch(s *sleeper, lo, hi uint64) {
	if (hi-1)/8-lo/8 >= mostBuckets {
		s.buckets = append(s.buckets, direct.AnyWord)
	} else {
		for addr := lo &^ 7; addr < hi; addr += 8 {
			s.buckets = append(s.buckets, direct.BucketOf(addr))
		}
	}
	if all.byBucket == nil {
		all.byBucket = map[direct.Bucket][]*sleeper{}
	}
	for _, b := range s.buckets {
		word, mask := b.Bit()
		if !all.control.SetBucket(b) {
			all.wakeBucket(b) // setting the bit again would hide the write that cleared it
		}
		all.armed[word] |= mask
		all.byBucket[b] = append(all.byBucket[b], s)
	}
	all.watchers++
	all.control.Watch(lo, hi)
}

func (all *sleepers) finish(s *sleeper) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(s.buckets) > 0 {
		all.unwatch(s)
	}
	all.markWoken(s)
	switch {
	case s.event != nil:
		s.event.Finish()
	case s.wakeup != nil:
		s.wakeup.sleeper.Store(nil)
	case s.kind == general:
		all.general.Dec()
	}
	list := all.lists[s.kind]
	last := list[len(list)-1]
	list[s.index], last.index, all.lists[s.kind] = last, s.index, list[:len(list)-1]
	all.control.Sleeping.Store(all.count.Dec())
	s.event, s.wakeup, s.buckets = nil, nil, s.buckets[:0]
	all.free = append(all.free, s)
}

func (all *sleepers) unwatch(s *sleeper) {
	for _, b := range s.buckets {
		left := all.byBucket[b]
		i := slices.Index(left, s)
		if i < 0 {
			continue // the bucket was hit
		}
		left[i] = left[len(left)-1]
		if all.byBucket[b] = left[:len(left)-1]; len(left) == 1 {
			word, mask := b.Bit()
			all.armed[word] &^= mask
			all.control.ClearBucket(b)
		}
	}
	if all.watchers--; all.watchers == 0 {
		all.control.Unwatch()
	}
}

// block returns once s has been woken, or after the timeout.
func (all *sleepers) block(s *sleeper, timeout time.Duration) {
	if s.kind == foreign {
		s.event.Wait(s.epoch, timeout)
		return
	}
	deadline := sys.Nanotime() + int64(timeout)
	all.mu.Lock()
	defer all.mu.Unlock()
	s.blocked = true
	for ; !s.woken && timeout > 0; timeout = time.Duration(deadline - sys.Nanotime()) {
		if all.leader == nil {
			all.leader = s
		}
		if all.leader == s {
			all.lead(timeout)
		} else {
			all.follow(s, timeout)
		}
	}
	if s.blocked = false; all.leader == s {
		all.passLead()
	}
}

// lead and follow release mu while they sleep.
func (all *sleepers) lead(timeout time.Duration) {
	event := &all.control.Event
	epoch := event.Prepare()
	defer event.Finish()
	if all.dispatch(); all.leader.woken {
		return
	}
	all.inKernel = true
	all.mu.Unlock()
	if all.count.Load() > 1 {
		runtime.Gosched() // a goroutine that has just been woken would wait for the runtime to take this P back
	}
	event.Wait(epoch, timeout)
	all.mu.Lock()
	all.inKernel = false
	all.dispatch()
}

func (all *sleepers) follow(s *sleeper, timeout time.Duration) {
	all.mu.Unlock()
	defer all.mu.Lock()
	if s.timer == nil {
		s.timer = time.NewTimer(timeout)
	} else {
		s.timer.Reset(timeout)
	}
	defer s.timer.Stop()
	select {
	case <-s.wake:
	case <-s.timer.C:
	}
}

func (all *sleepers) passLead() {
	all.leader = nil
	for _, list := range all.lists[:foreign] {
		for _, s := range slices.Backward(list) {
			if s.blocked && !s.woken {
				all.leader = s
				s.signal()
				return
			}
		}
	}
}

// dispatch wakes the sleepers of every bucket that has been hit.
func (all *sleepers) dispatch() {
	for word := 0; all.watchers > 0 && word < len(all.armed); word++ {
		if all.armed[word] == 0 {
			continue
		}
		hit := all.armed[word] &^ all.control.Buckets[word].Load()
		for all.armed[word] &^= hit; hit != 0; hit &= hit - 1 {
			all.wakeBucket(direct.Bucket(64*word + bits.TrailingZeros64(hit)))
		}
	}
}

func (all *sleepers) wakeBucket(b direct.Bucket) {
	if list := all.byBucket[b]; len(list) > 0 {
		for _, s := range list {
			all.wake(s)
		}
		all.byBucket[b] = list[:0]
	}
}

func (all *sleepers) wake(s *sleeper) {
	switch {
	case s.woken:
	case s.event != nil:
		s.event.Notify()
	case s == all.leader && all.inKernel:
		all.control.Event.Notify()
	case s.blocked:
		s.signal()
	}
	all.markWoken(s)
}

func (all *sleepers) markWoken(s *sleeper) {
	if !s.woken {
		s.woken = true
		all.unwoken.Dec()
	}
}

func (s *sleeper) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (all *sleepers) wakeGeneral(foreignToo bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.wakeEach(general)
	if foreignToo {
		all.wakeEach(foreign)
	}
}

func (all *sleepers) wakeAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for kind := range kinds {
		all.wakeEach(kind)
	}
}

func (all *sleepers) wakeEach(kind int) {
	for _, s := range all.lists[kind] {
		all.wake(s)
	}
}

func (all *sleepers) refuse() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.refused = true
}
