package pgas

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// A Gather is a plan that reads a fixed list of an array's elements, as often as need be.
// It holds only Go memory, so it needs no Close. Goroutines that share one take turns.
type Gather[T any] struct {
	array *array

	// An entry says where one element of the list is read from: its low sourceBits pick one of
	// the sources, and the rest are an index in that.
	entries    []uint64
	sourceBits int
	// sources[0] is where fetches delivers the elements that no mapping reaches. The others are the memory of mapped.
	sources [][]T
	fetches []batchOfRuns
	mapped  []*engine.Remote

	mu      sync.Mutex // guards sources[0] and request
	request *engine.Request
}

// maxGap is the most bytes between two elements that are fetched with them, as it costs less than naming another run.
const maxGap = 64

// NewGather plans to read the elements at some indices, which count through the whole array in row-major order.
// They may come in any order, and repeat. It is not collective, and the list is reusable on return.
func (a *Array[T]) NewGather(indices []int) (*Gather[T], error) {
	g := &Gather[T]{array: a.array, entries: make([]uint64, len(indices)), sources: make([][]T, 1), request: new(engine.Request)}
	if err := g.plan(indices); err != nil {
		return nil, agree.Wrap(a.array.team, "Array.NewGather", err)
	}
	return g, nil
}

// A wantedElement is one that must be fetched: its offset in its owner, and its place in the list.
type wantedElement struct{ offset, entry int }

func (g *Gather[T]) plan(indices []int) error {
	a := g.array
	if err := a.err(); err != nil {
		return err
	}
	g.sourceBits = bits.Len(uint(len(a.remotes)))
	type owner struct {
		seen   bool
		source int
		wanted []wantedElement
	}
	owners, index, elements := make([]owner, len(a.remotes)), make([]int, len(a.shape)), volume(a.shape)
	for entry, i := range indices {
		if i < 0 || i >= elements {
			return fmt.Errorf("%w: indices[%d] is %d, and the array has %d elements", engine.ErrRange, entry, i, elements)
		}
		unravel(index, i, a.shape)
		p := a.axes.locate(index)
		o := &owners[p.pe]
		if !o.seen {
			o.seen, o.source = true, g.mapSource(&a.remotes[p.pe])
		}
		if g.entries[entry] = uint64(p.offset()<<g.sourceBits | o.source); o.source == 0 {
			o.wanted = append(o.wanted, wantedElement{p.offset(), entry})
		}
	}
	fetched := 0
	for turn := range owners { // PEs start with different owners, so that none is asked by all at once
		if pe := (a.team.MyPE() + 1 + turn) % len(owners); owners[pe].wanted != nil {
			fetched = g.planFetch(pe, owners[pe].wanted, fetched)
		}
	}
	g.sources[0] = make([]T, fetched)
	return nil
}

// mapSource makes a PE's memory a source if plain loads may read it, and otherwise returns 0.
func (g *Gather[T]) mapSource(r *engine.Remote) int {
	mem, _ := r.Bytes(0, r.Size) // a fetch would meet the same error
	if mem == nil || g.array.pool.Observed() {
		return 0
	}
	g.sources, g.mapped = append(g.sources, apply.Slice[T](mem)), append(g.mapped, r)
	return len(g.mapped)
}

// planFetch plans to fetch each of a PE's elements once, into sources[0] from start. It returns where they end.
func (g *Gather[T]) planFetch(pe int, wanted []wantedElement, start int) (end int) {
	size, gap := g.array.size, maxGap/g.array.size
	if g.array.pool.Observed() { // an observer would take the gaps for reads of the program's
		gap = 0
	}
	slices.SortFunc(wanted, func(a, b wantedElement) int { return cmp.Compare(a.offset, b.offset) })
	var runs []apply.Run
	for end = start; len(wanted) > 0; {
		lo, hi := wanted[0].offset, wanted[0].offset
		for ; len(wanted) > 0 && wanted[0].offset <= hi+gap; wanted = wanted[1:] {
			hi = wanted[0].offset + 1
			g.entries[wanted[0].entry] = uint64(end+wanted[0].offset-lo) << g.sourceBits
		}
		runs = appendRun(runs, runOf(lo*size, size, size, hi-lo))
		end += hi - lo
	}
	g.fetches = append(g.fetches, batchOfRuns{pe, runs, []apply.Run{runOf(start*size, size, size, end-start)}})
	return end
}

// Get copies the elements to the start of dst, in the order of the list. It is a read like [Array.Get].
func (g *Gather[T]) Get(dst []T) error { return agree.Wrap(g.array.team, "Gather.Get", g.get(dst)) }

func (g *Gather[T]) get(dst []T) error {
	a := g.array
	if err := a.err(); err != nil {
		return err
	}
	if len(dst) < len(g.entries) {
		return agree.Invalid("the list has %d elements, and the buffer only %d", len(g.entries), len(dst))
	}
	for _, r := range g.mapped {
		if r.Mapped() != nil {
			continue
		}
		if err := a.pool.PeerErr(r.Rank); err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	err := a.startGets(apply.Bytes(g.sources[0]), g.fetches, g.request)
	if err = cmp.Or(err, a.pool.Await(g.request)); err != nil {
		g.request = new(engine.Request)
		return err
	}
	dst, sources, shift := dst[:len(g.entries)], g.sources, uint(g.sourceBits)%64
	for i, entry := range g.entries {
		dst[i] = sources[entry&(1<<shift-1)][entry>>shift]
	}
	return nil
}

func volume(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

// unravel sets index to that of the i-th element of a shape in row-major order.
func unravel(index []int, i int, shape []int) {
	for dim := len(shape) - 1; dim > 0; dim-- {
		i, index[dim] = i/shape[dim], i%shape[dim]
	}
	if len(shape) > 0 {
		index[0] = i
	}
}
