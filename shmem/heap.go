package shmem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// An AllocOption adjusts an allocation. Every PE gives the same ones.
type AllocOption struct {
	align   int
	aligned bool
	hints   int
}

const (
	hintAtomics = 1 << iota
	hintSignal
)

// Aligned aligns the memory to a power of two, up to 1 GiB. Without it the alignment is 64 bytes.
func Aligned(bytes int) AllocOption { return AllocOption{align: bytes, aligned: true} }

// HintAtomicsRemote says that the memory is for atomics. An RDMA device may then execute them.
func HintAtomicsRemote() AllocOption { return AllocOption{hints: hintAtomics} }

// HintSignalRemote says that the memory is for signals. Any memory suits them, so it changes nothing.
func HintSignalRemote() AllocOption { return AllocOption{hints: hintSignal} }

// An allocation is a live block of the heap, or the wish for one.
type allocation struct {
	mem                 []byte
	bytes, align, hints int
}

// Alloc returns n zeroed elements of symmetric memory, valid until [Free] or the world's Close.
// The slice's capacity is its length. It is collective over the world and includes a barrier, except
// that zero bytes need no other PE. If it fails on one PE, or PEs disagree on the size, all get an error.
func Alloc[T any](world *Team, n int, opts ...AllocOption) ([]T, error) {
	s, err := allocate[T](world, n, opts)
	return s, world.job.wrap("Alloc", err)
}

// New is [Alloc] for one value.
func New[T any](world *Team, opts ...AllocOption) (*T, error) {
	s, err := allocate[T](world, 1, opts)
	if err != nil {
		return nil, world.job.wrap("New", err)
	}
	return &s[0], nil
}

func allocate[T any](world *Team, n int, opts []AllocOption) ([]T, error) {
	if err := apply.PointerFree[T](); err != nil {
		return nil, err
	}
	want, mine := plan(n, sizeOf[T](), opts)
	if mine == nil && want.bytes == 0 {
		return nothing[T](n), world.checkWorld()
	}
	err := world.onHeap(func(j *job) error { return j.allocate(want, 0, mine) })
	return apply.Slice[T](want.mem), err
}

// nothing returns n elements that take no memory.
func nothing[T any](n int) []T {
	if n == 0 {
		return nil
	}
	return make([]T, n)
}

// Free releases a slice that starts where one from [Alloc] or [Realloc] did. It is collective over
// the world and starts with a barrier, except that freeing nil does nothing.
// Operations on the memory through other contexts than the default must be complete.
func Free[T any](world *Team, s []T) error {
	return world.job.wrap("Free", world.free(apply.Bytes(s[:cap(s)])))
}

// Delete is [Free] for a value from [New].
func Delete[T any](world *Team, p *T) error {
	if p == nil {
		return nil
	}
	return world.job.wrap("Delete", world.free(apply.BytesOf(p)))
}

// Realloc replaces the allocation that s starts with one of n elements, which has the same options and
// leading contents, and zeros after them. It is [Alloc] if s is nil, and [Free] if n is 0.
// After an error, s is still valid.
func Realloc[T any](world *Team, s []T, n int) (resized []T, err error) {
	switch mem := apply.Bytes(s[:cap(s)]); {
	case len(mem) == 0:
		resized, err = allocate[T](world, n, nil)
	case n == 0:
		err = world.free(mem)
	default:
		want, mine := plan(n, sizeOf[T](), nil)
		err = world.onHeap(func(j *job) error { return j.reallocate(mem, want, mine) })
		resized = apply.Slice[T](want.mem)
	}
	return resized, world.job.wrap("Realloc", err)
}

func plan(n, size int, opts []AllocOption) (*allocation, error) {
	want := &allocation{bytes: n * size}
	for _, o := range opts {
		if o.aligned && (o.align < 1 || o.align&(o.align-1) != 0) {
			return want, fmt.Errorf("%w: an alignment of %d is not a power of two", engine.ErrAlign, o.align)
		}
		want.align, want.hints = max(want.align, o.align), want.hints|o.hints
	}
	switch {
	case n < 0:
		return want, invalid("%d elements", n)
	case size > 0 && n > math.MaxInt/size:
		return want, fmt.Errorf("%w: %d elements of %d bytes", engine.ErrNoMemory, n, size)
	}
	return want, nil
}

func (t *Team) checkWorld() error {
	if t != t.job.world {
		return invalid("symmetric memory belongs to the world, not to another team")
	}
	return t.check()
}

// onHeap runs a collective on the heap, after a quiet.
func (t *Team) onHeap(f func(*job) error) error {
	j := t.job
	if err := t.checkWorld(); err != nil {
		return err
	}
	if !j.heapMu.TryLock() {
		return fmt.Errorf("%w: another goroutine is allocating or freeing", ErrBusy)
	}
	defer j.heapMu.Unlock()
	if err := j.stream.flush(engine.AllRanks); err != nil {
		return err
	}
	return f(j)
}

// allocate fills in a.mem on every PE or on none. They must agree on also too.
func (j *job) allocate(a *allocation, also int, mine error) error {
	var mem []byte
	if mine == nil {
		mem, mine = j.pool.HeapAlloc(int64(a.bytes), int64(a.align))
	}
	if mine == nil && a.hints&hintAtomics != 0 {
		mine = j.pool.HintNICAtomics(mem)
	}
	if err := j.world.group.Agree(coll.Alloc, digest(0, a.bytes, a.align, a.hints, j.offsetOf(mem), also), mine); err != nil {
		if mem != nil {
			_ = j.pool.HeapFree(mem) // it fails only if the pool has closed
		}
		if errors.Is(err, ErrMismatch) {
			err = fmt.Errorf("%w; this PE asked for %d bytes", err, a.bytes)
		}
		return err
	}
	if j.blocks == nil {
		j.blocks = map[*byte]*allocation{}
	}
	a.mem, j.blocks[&mem[0]] = mem, a
	j.log.Debug("allocated", "bytes", a.bytes, "offset", j.offsetOf(mem))
	return nil
}

func (j *job) reallocate(mem []byte, want *allocation, mine error) error {
	old, err := j.blockAt(mem)
	if err == nil {
		want.align, want.hints = old.align, old.hints
	}
	if err := j.allocate(want, j.offsetOf(mem), cmp.Or(err, mine)); err != nil {
		return err
	}
	apply.Copy(want.mem, old.mem[:min(old.bytes, want.bytes)])
	return j.release(old)
}

func (t *Team) free(mem []byte) error {
	if len(mem) == 0 {
		return t.checkWorld()
	}
	return t.onHeap(func(j *job) error {
		block, mine := j.blockAt(mem)
		if err := t.group.Agree(coll.Free, uint64(j.offsetOf(mem)), mine); err != nil {
			return err
		}
		return j.release(block)
	})
}

// release frees blocks that no PE's program uses any more. Abandoned waits for their locks may
// still be passing those on, which is why the PEs meet once more.
func (j *job) release(blocks ...*allocation) error {
	for _, block := range blocks {
		j.locks.Forget(block.mem)
	}
	err := j.world.barrier(coll.Free)
	for i := 0; i < len(blocks) && err == nil; i++ {
		mem := blocks[i].mem
		delete(j.blocks, &mem[0])
		j.log.Debug("freed", "bytes", len(mem), "offset", j.offsetOf(mem))
		err = j.pool.HeapFree(mem)
	}
	return err
}

// freeAll empties the heap, since the pool may outlive the world. The PEs have met.
func (j *job) freeAll() error {
	j.heapMu.Lock()
	defer j.heapMu.Unlock()
	if len(j.blocks) == 0 {
		return nil
	}
	return j.release(slices.Collect(maps.Values(j.blocks))...)
}

func (j *job) blockAt(mem []byte) (*allocation, error) {
	if block := j.blocks[&mem[0]]; block != nil {
		return block, nil
	}
	return nil, fmt.Errorf("%w: no live allocation starts at %#x", ErrNotSymmetric, sys.Address(mem))
}

func (j *job) offsetOf(mem []byte) int { return int(sys.Address(mem) - j.pool.Heap().Base()) }
