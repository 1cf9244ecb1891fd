package shmem

import (
	"cmp"
	"fmt"
	"math"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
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

// Alloc returns n zeroed elements of symmetric memory, valid until [Free] or the world's Close.
// The slice's capacity is its length. It is collective over the world and includes a barrier, except
// that zero bytes need no other PE. If it fails on one PE, or PEs disagree on the size, the options or the
// kind of number, all get an error.
func Alloc[T any](world *Team, n int, opts ...AllocOption) ([]T, error) {
	s, err := allocate[T](world, n, opts)
	return s, world.job.wrapAt("Alloc", err)
}

// New is [Alloc] for one value.
func New[T any](world *Team, opts ...AllocOption) (*T, error) {
	s, err := allocate[T](world, 1, opts)
	if err != nil {
		return nil, world.job.wrapAt("New", err)
	}
	return &s[0], nil
}

func allocate[T any](world *Team, n int, opts []AllocOption) ([]T, error) {
	element, err := coll.ElementOf[T]()
	if err != nil {
		return nil, err
	}
	want, mine := newAllocation(n, sizeOf[T](), element, opts)
	if mine == nil && want.bytes == 0 {
		return nothing[T](n), world.checkWorld()
	}
	err = world.onHeap(func(h heap) error { return h.allocate(want, mine) })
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
// It first completes the operations of every context.
func Free[T any](world *Team, s []T) error {
	return world.job.wrapAt("Free", world.free(apply.Bytes(s[:cap(s)])))
}

// Delete is [Free] for a value from [New].
func Delete[T any](world *Team, p *T) error {
	if p == nil {
		return nil
	}
	return world.job.wrapAt("Delete", world.free(apply.BytesOf(p)))
}

// Realloc replaces the allocation that s starts with one of n elements, which has the same options and
// leading contents, and zeros after them. It is [Alloc] if s is nil, and [Free] if n is 0.
// It is collective like them. The result is other memory, and s stays valid only after an error.
func Realloc[T any](world *Team, s []T, n int) (resized []T, err error) {
	switch mem := apply.Bytes(s[:cap(s)]); {
	case len(mem) == 0:
		resized, err = allocate[T](world, n, nil)
	case n == 0:
		err = world.free(mem)
	default:
		element, unfit := coll.ElementOf[T]()
		want, mine := newAllocation(n, sizeOf[T](), element, nil)
		err = world.onHeap(func(h heap) error { return h.reallocate(mem, want, cmp.Or(unfit, mine)) })
		resized = apply.Slice[T](want.mem)
	}
	return resized, world.job.wrapAt("Realloc", err)
}

func newAllocation(n, size int, element coll.Element, opts []AllocOption) (*allocation, error) {
	want := &allocation{bytes: n * size, element: element, replaces: noBlock}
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
