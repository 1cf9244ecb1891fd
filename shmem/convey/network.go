package convey

import (
	"sync"
	stdatomic "sync/atomic"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/fifo"
)

// A message travels like this:
//
//  1. Send appends it to a frame in one of its goroutine's lanes, without a lock.
//  2. When the frame is full or flushed, it is posted to the queue of the lane's link.
//  3. A link has a ring of ringSlots frames at its receiver, and the sender a credit for each free slot.
//     Whoever finds a queued frame and a credit ships it: a put into the slot, and then a signal that
//     sets the receiver's count of arrived frames.
//  4. The goroutine that called Exchange consumes the frame where it lies. On a last hop it runs the
//     handler, and on a first it copies the records into lanes of its own, which goes back to step 2.
//  5. It then signals its count of consumed frames, which returns the credit.
//
// Producers wait for credit, and consume meanwhile if they are the first. Handlers never wait, so a
// last hop always drains and there is no cycle. wave.go tells how the end of an exchange is found,
// and error_broadcast.go how it fails.

// A network is one PE's links. Its counters run on from one exchange to the next.
type network struct {
	shape
	me        int
	plumbing  *engine.Context
	mem       []byte
	words     []uint64
	remotes   map[int]*engine.Remote // the neighbours' mem, by PE
	framePool framePool

	outLinks  []outLink
	inLinks   []inLink
	columnLen int          // how many of each belong to the last hop
	queued    atomic.Int64 // frames that wait for credit, in all outLinks
}

// An outLink is the sending end of a link. Any goroutine may post to it.
type outLink struct {
	link
	mu      sync.Mutex
	queue   fifo.Queue[[]byte]
	posted  atomic.Uint64 // frames queued or shipped
	shipped atomic.Uint64
}

func (o *outLink) backedUp() bool { return o.shipped.Load() != o.posted.Load() }

// An inLink is the receiving end of a link. It belongs to the goroutine that called Exchange.
type inLink struct {
	link
	consumed uint64
}

func newNetwork(pool *engine.Pool, s shape, me int, mem []byte, ranks []int, infos []peInfo) *network {
	out, in := s.links(me)
	n := &network{
		shape: s, me: me, plumbing: pool.NewContext().Internal(), mem: mem,
		words:     apply.Slice[uint64](mem[:s.controlSize()]),
		remotes:   map[int]*engine.Remote{},
		framePool: framePool{s.frameSize, make(chan []byte, 2*len(out)+ringSlots)},
		outLinks:  make([]outLink, len(out)), inLinks: make([]inLink, len(in)), columnLen: len(out) - s.firstHops(),
	}
	neighbours := append(childrenOf(me, s.pes), parentOf(me))
	for i, l := range out {
		n.outLinks[i].link, neighbours = l, append(neighbours, l.to)
	}
	for i, l := range in {
		n.inLinks[i].link, neighbours = l, append(neighbours, l.from)
	}
	for _, pe := range neighbours {
		n.remotes[pe] = new(engine.Remote)
		n.remotes[pe].Init(pool, ranks[pe], infos[pe].region)
	}
	return n
}

// lanesTo makes a lane for each outLink.
func (n *network) lanesTo(outLinks []outLink) []lane {
	lanes := make([]lane, len(outLinks))
	for i := range lanes {
		lanes[i].outLink, lanes[i].framePool = &outLinks[i], &n.framePool
	}
	return lanes
}

func (n *network) load(word int) uint64 { return stdatomic.LoadUint64(&n.words[word]) }

// signal sets a neighbour's word, after all that was put there before.
func (n *network) signal(pe, word int, value uint64) error {
	check.Of(n.plumbing.Pool()).Tell(n.remotes[pe].Rank)
	return n.plumbing.Signal(n.remotes[pe], int64(word*wordSize), engine.Atomic{Op: apply.AtomicSwap, Width: wordSize, Operand: value})
}

// activity is a number that changes whenever a neighbour signals, since the words count upwards.
func (n *network) activity() (sum uint64) {
	for word := range n.words {
		sum += n.load(word)
	}
	return sum
}

// post queues a lane's full frames with no other's between them, which keeps a long message in
// one piece. They have all left once the outLink has shipped as many as the result.
func (n *network) post(l *lane, exchange uint32) (ticket uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.outLink
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, frame := range l.full {
		putHeader(frame, exchange, len(frame)-headerSize)
		o.queue.Push(frame)
	}
	n.queued.Add(int64(len(l.full)))
	ticket = o.posted.Add(uint64(len(l.full)))
	clear(l.full)
	l.full = l.full[:0]
	return ticket
}

// ship sends every queued frame that has a credit.
func (n *network) ship() error {
	for i := 0; i < len(n.outLinks) && n.queued.Load() != 0; i++ {
		if o := &n.outLinks[i]; o.backedUp() {
			if err := n.shipFrom(o); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *network) shipFrom(o *outLink) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := o.shipped.Load()
	next, limit := first, min(o.posted.Load(), n.load(n.creditedWord(o.outLink))+ringSlots)
	for ; next < limit; next++ {
		frame := *o.queue.At(0)
		if err := n.plumbing.Put(n.remotes[o.to], int64(n.slotOffset(o.inLink, next)), frame); err != nil {
			return err
		}
		n.framePool.give(o.queue.Pop())
		o.shipped.Inc()
		n.queued.Dec()
	}
	if next == first {
		return nil
	}
	return n.signal(o.to, n.arrivedWord(o.inLink), next)
}

// allCredited reports whether every frame that was posted has been credited.
func (n *network) allCredited() bool {
	for i := range n.outLinks {
		if o := &n.outLinks[i]; n.load(n.creditedWord(o.outLink)) != o.posted.Load() {
			return false
		}
	}
	return true
}

// dropQueued forgets the frames of a failed exchange that have not left.
func (n *network) dropQueued() {
	for i := range n.outLinks {
		o := &n.outLinks[i]
		o.queue = fifo.Queue[[]byte]{}
		o.posted.Store(o.shipped.Load())
	}
	n.queued.Store(0)
}

// posted returns how many frames have ever been posted.
func (n *network) posted() (frames uint64) {
	for i := range n.outLinks {
		frames += n.outLinks[i].posted.Load()
	}
	return frames
}

// hasCredit reports whether one more frame could leave at once.
func (n *network) hasCredit(o *outLink) bool {
	return o.posted.Load() < n.load(n.creditedWord(o.outLink))+ringSlots
}
