package netcheck

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/farside/farside/shmem"
)

// A link is what was found between the ranks of a pair.
type link struct {
	Pair       pair
	Back       bool // it is the target's account, which has only the way to the origin
	Way        way
	Latency    time.Duration // of an 8-byte get, which is a round trip
	Puts, Gets float64       // bytes a second
	Fault      string        // "" if all data arrived right
}

const (
	bulk = 4 << 20
	// Each measurement ends after that many operations, or that long.
	mostGets, mostBulk = 2000, 32
	measureFor         = 50 * time.Millisecond
)

// pieces come before one for the rest. They start at odd places, and are of the lengths at which transports change their method.
var pieces = []int{1, 8, 255, 4096, 4097, 64<<10 + 1, 512<<10 + 3}

// A probe is the memory that a rank tries links with.
type probe struct {
	world   *shmem.Team
	data    []byte // symmetric, as are the words
	counter *int64
	verdict *int64 // written to an origin by its target: the first wrong byte, or -1
	buffer  []byte
}

func newProbe(world *shmem.Team) (*probe, error) {
	data, err := shmem.Alloc[byte](world, 2*bulk)
	if err != nil {
		return nil, err
	}
	words, err := shmem.Alloc[int64](world, 2)
	if err != nil {
		return nil, err
	}
	return &probe{world, data[:bulk], &words[0], &words[1], data[bulk:]}, nil
}

// try is collective. Only the pair's origin gets the link.
//
// Each end checks what it received against a pattern that it makes itself, so a fault is found in
// the direction that it has.
func (p *probe) try(at pair) (l link) {
	me := p.world.MyPE()
	mine := me == at.Origin
	l.Pair = at
	if mine {
		target := p.world.PE(at.Target)
		l.Latency, l.Puts, l.Gets = p.measure(target)
		l.Fault = p.tryAtomics(target)
		fill(p.buffer, at.Origin, at.Target)
		inPieces(func(lo, hi int) { shmem.Put(target, p.data[lo:hi], p.buffer[lo:hi]) })
	}
	p.world.Barrier()
	if me == at.Target {
		shmem.PutValue(p.world.PE(at.Origin), p.verdict, firstWrong(p.data, at.Origin, at.Target))
		fill(p.data, at.Target, at.Origin)
	}
	p.world.Barrier()
	if mine {
		inPieces(func(lo, hi int) { shmem.Get(p.world.PE(at.Target), p.buffer[lo:hi], p.data[lo:hi]) })
		l.Fault = cmp.Or(l.Fault, fault("put", *p.verdict), fault("get", firstWrong(p.buffer, at.Target, at.Origin)))
	}
	return l
}

func (p *probe) measure(target shmem.PE) (latency time.Duration, puts, gets float64) {
	latency = median(mostGets, func() { shmem.GetValue(target, p.counter) })
	put := median(mostBulk, func() { shmem.Put(target, p.data, p.buffer); target.Quiet() })
	get := median(mostBulk, func() { shmem.Get(target, p.buffer, p.data) })
	return latency, bulk / put.Seconds(), bulk / get.Seconds()
}

// median leaves out the first run, which connects and touches pages.
func median(most int, operation func()) time.Duration {
	operation()
	var times []time.Duration
	for began := time.Now(); len(times) < 3 || len(times) < most && time.Since(began) < measureFor; {
		start := time.Now()
		operation()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return max(times[len(times)/2], time.Nanosecond)
}

func (p *probe) tryAtomics(target shmem.PE) (fault string) {
	const step = 1<<32 + 1 // so that both halves of the word change
	want := shmem.AtomicFetch(target, p.counter)
	for range 16 {
		if got := shmem.AtomicFetchAdd(target, p.counter, step); got != want {
			return fmt.Sprintf("a fetch-and-add gave %#x for %#x", got, want)
		}
		want += step
	}
	return ""
}

func inPieces(transfer func(lo, hi int)) {
	lo := 0
	for _, n := range pieces {
		transfer(lo, lo+n)
		lo += n
	}
	transfer(lo, bulk)
}

func fill(b []byte, from, to int) {
	var seed [32]byte
	_ = fmt.Appendf(seed[:0], "%d to %d", from, to)
	_, _ = rand.NewChaCha8(seed).Read(b)
}

// firstWrong returns where b differs from what fill makes, or -1.
func firstWrong(b []byte, from, to int) int64 {
	want := make([]byte, len(b))
	fill(want, from, to)
	for i := range b {
		if b[i] != want[i] {
			return int64(i)
		}
	}
	return -1
}

func fault(operation string, wrong int64) string {
	if wrong < 0 {
		return ""
	}
	return fmt.Sprintf("a %s delivered wrong data at byte %d of %d", operation, wrong, bulk)
}
