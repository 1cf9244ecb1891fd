package convey

import (
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/sys"
)

// A producer from Go may send a request and then block until the reply, outside the conveyor. Its
// unfinished frames must leave all the same, and its Send can afford no lock. So a timer copies them:
//
//  1. After each whole message, the producer publishes how far its lane's frame is filled. It never
//     rewrites a byte before that mark.
//  2. The timer locks the lane and loads the mark. If that has not moved since the last tick, it copies
//     what lies between lane.taken and the mark into a frame of its own, and posts that.
//  3. When the producer seals the frame, under the same lock, it leaves out what was taken.
//
// Order is kept because the timer posts under the lock, and leaves alone a lane whose earlier frames
// are sealed and not yet posted. The timer is stopped before the producer counts as ended, so a PE
// that is passive posts nothing.
//
// The timer does not wait for a free credit, since another producer may take each as it returns.
// It queues its frame like any other, and posts no more for that lane until the frame has left.

// The timer slows down while it finds nothing.
const minIdlePeriod, maxIdlePeriod = time.Millisecond, 16 * time.Millisecond

// plainRelease says that a plain store already follows all earlier ones. An atomic store would be a
// full barrier there, and cost several times as much as the rest of Send.
const plainRelease = runtime.GOARCH == "amd64" && !sys.RaceEnabled

// A mark is a place in a frame, and the start of the record that it is in. The zero mark is the start.
type mark struct{ record, end int }

// publish is step 1, for a lane without a count.
func (l *lane) publish() {
	if word := uint64(l.record)<<32 | uint64(len(l.frame)); plainRelease {
		l.published = word
	} else {
		atomic.StoreUint64(&l.published, word)
	}
}

// filled returns the published mark. Its loads pair with the stores in publish and appendOr.
func (l *lane) filled(itemSize int) mark {
	if l.count == nil {
		word := atomic.LoadUint64(&l.published)
		return mark{int(word >> 32), int(uint32(word))}
	}
	return mark{headerSize, payloadStart + int(atomic.LoadUint64(l.count))*itemSize}
}

// take returns a lane that holds, in at most one full frame, a copy of what lies between l.taken and a mark.
// The caller holds l.mu.
func (l *lane) take(upTo mark) *lane {
	rest := &lane{outLink: l.outLink, framePool: l.framePool}
	at := l.taken
	if at.end == 0 {
		at = mark{headerSize, payloadStart}
	}
	for at.record <= upTo.record {
		header, end := l.whole[at.record:], upTo.end
		if at.record != upTo.record { // it is closed, and so has a length
			end = at.record + headerSize + int(binary.LittleEndian.Uint32(header))
		}
		rest.write(int(binary.LittleEndian.Uint32(header[labelOffset:])), l.whole[at.end:end], end-at.end)
		at = mark{padded(end), padded(end) + headerSize}
	}
	rest.seal()
	l.taken = upTo
	return rest
}

// postIfIdle is step 2. It reports whether the lane had messages.
func (x *exchange) postIfIdle(l *lane) (pending bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, before := l.filled(x.itemSize), l.seen
	if now.end <= max(l.taken.end, payloadStart) || now.end > len(l.whole) {
		return false
	}
	if l.seen = now; now == before && len(l.full) == 0 && l.outLink.shipped.Load() >= l.ticket {
		l.ticket = x.post(l.take(now), uint32(x.number))
	}
	return true
}

// flushWhenIdle starts the timer for a producer's lanes. It posts nothing once stop has returned.
func (x *exchange) flushWhenIdle(lanes []lane) (stop func()) {
	var mu sync.Mutex // held through a tick
	var timer *time.Timer
	period, stopped := minIdlePeriod, false
	tick := func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped || x.stopped.Load() {
			return
		}
		period = min(2*period, maxIdlePeriod)
		for i := range lanes {
			if x.postIfIdle(&lanes[i]) {
				period = minIdlePeriod
			}
		}
		x.shipQueued()
		timer.Reset(period)
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(period, tick)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
