package pgas

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/codec"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// A Box is a rectangular part of an array: in each dimension d, the indices i with Lo[d] <= i < Hi[d].
// A buffer for a box is a flat slice that holds its elements in row-major order.
type Box struct{ Lo, Hi []int }

func newBox(dims int) Box {
	both := make([]int, 2*dims)
	return Box{both[:dims:dims], both[dims:]}
}

// An Array is a dense array of any number of dimensions, whose blocks lie on the PEs of a team.
// Any goroutine of any PE can read, write and add to any box of it, while its owners compute.
//
// One goroutine's calls on an element take effect in their order, but a write may overtake an [Array.StartGet].
// Other PEs are sure to see a write only after [Array.Flush] or [Array.Sync]:
// the team's Quiet and Barrier do not cover an array.
type Array[T any] struct {
	array *array
}

// array is one PE's part of an Array, apart from the type of its elements.
type array struct {
	team  *shmem.Team
	pool  *engine.Pool
	ctx   *engine.Context
	id    uint64 // the same on every PE
	shape []int
	axes  distribution
	size  int // of an element
	sum   engine.Update

	mem     []byte // this PE's blocks; nil, with no region, if it has none
	region  *engine.Region
	remotes []engine.Remote // by PE

	// A write that is still in flight when its call returns adds one to written. A flush that began
	// after that stores the count in flushed. While they differ, operations are fenced.
	written, flushed atomic.Uint64
	closed           atomic.Bool

	walkers   sync.Pool
	ghostPlan func() []batchOfRuns
}

var errArrayClosed = agree.Worded("the array is closed", engine.ErrClosed)

// NewArray makes an array of zeros. It is collective. T is any type that holds no pointers.
//
// By default each PE owns one block, as near to a cube as their number allows. [Grid], [BlockCyclic] and
// [Boundaries] choose another layout, and [Ghosts] adds ghost cells. A PE may own nothing.
func NewArray[T any](t *shmem.Team, shape []int, opts ...Option) (*Array[T], error) {
	a, asked, unfit := describeArray[T](t, shape, opts)
	if err := agree.OnThen(t, asked, unfit, a.open); err != nil {
		return nil, agree.Wrap(t, "NewArray", err)
	}
	return &Array[T]{a}, nil
}

// describeArray returns an array that is not yet open, and the words that its PEs must agree on.
func describeArray[T any](t *shmem.Team, shape []int, opts []Option) (a *array, asked string, err error) {
	a = &array{team: t, shape: slices.Clone(shape), size: int(reflect.TypeFor[T]().Size())}
	a.sum = engine.Update{Op: apply.Sum, Type: apply.TypeOf[T]()}
	o, err := parseOptions(forArray, opts)
	if err = cmp.Or(err, apply.PointerFree[T]()); err != nil {
		return a, "", err
	}
	if a.size == 0 {
		return a, "", agree.Invalid("the element type %v has no size", reflect.TypeFor[T]())
	}
	a.axes, err = distribute(shape, a.size, max(1, t.NPEs()), o.array)
	return a, fmt.Sprintf("an array of %s, %v", codec.Describe[T](), a.axes), err
}

// open is the collective steps that give the array its memory.
func (a *array) open(h *coll.Held) (err error) {
	group, _ := coll.OfTeam(a.team) // which the caller holds
	a.pool = group.Pool()
	a.ctx = a.pool.NewContext()
	check.Of(a.pool).Declare(a.ctx, check.ProgramOrder, 0)
	a.walkers.New = func() any { return newWalker(len(a.axes)) }
	a.ghostPlan = sync.OnceValue(a.planGhosts)

	type peInfo struct {
		id     uint64 // PE 0's is the array's
		region engine.Descriptor
	}
	mine, infos := peInfo{id: engine.DeriveID(a.pool.NextID("pgas.Array"), uint64(a.pool.Rank()))}, make([]peInfo, group.Size())
	if err = a.allocate(group.Ranks()); a.mem != nil {
		mine.region = a.region.Descriptor()
	}
	if err = h.Agree(coll.Create, 0, err); err != nil {
		_ = a.release() // it fails only if the pool has closed
		return err
	}
	a.pool.PreferHuge(a.mem)
	if err = h.Allgather(apply.Bytes(infos), apply.BytesOf(&mine)); err != nil {
		// The memory stays until the pool closes: a PE that got through before the loss may be writing to it.
		return err
	}
	a.id, a.remotes = infos[0].id, make([]engine.Remote, len(infos))
	for pe, rank := range group.Ranks() {
		a.remotes[pe].Init(a.pool, rank, infos[pe].region)
	}
	return nil
}

// checkedFrom is the size from which it is worth asking the kernel whether a host has room for all its PEs' blocks.
const checkedFrom = 64 << 20

func (a *array) allocate(ranks []int) (err error) {
	var onHost int64
	for pe, rank := range ranks {
		if a.pool.SameHost(rank) {
			onHost += int64(a.axes.stored(pe) * a.size)
		}
	}
	if onHost >= checkedFrom {
		err = engine.CheckHostMemory(onHost)
	}
	n := a.axes.stored(a.team.MyPE()) * a.size
	if err != nil || n == 0 {
		return err
	}
	if a.mem, err = a.pool.Alloc(int64(n), 1); err == nil {
		a.region = a.pool.Expose(a.mem)
	}
	return err
}

func (a *array) release() error {
	check.Of(a.pool).Retire(a.ctx)
	if a.mem == nil {
		return nil
	}
	a.region.Close()
	return a.pool.Free(a.mem)
}

func (a *array) err() error {
	if a.closed.Load() {
		return errArrayClosed
	}
	return a.pool.Err()
}

// Shape returns the array's length in each dimension.
func (a *Array[T]) Shape() []int { return slices.Clone(a.array.shape) }

// Owner returns the PE that owns an element. It panics with a *shmem.Error if there is no such element.
func (a *Array[T]) Owner(index ...int) int {
	shape := a.array.shape
	if !slices.EqualFunc(index, shape, func(i, length int) bool { return 0 <= i && i < length }) {
		agree.Panic(a.array.team, "Array.Owner", fmt.Errorf("%w: the index %v is not in the shape %v", engine.ErrRange, slices.Clone(index), shape))
	}
	return a.array.axes.locate(index).pe
}

// Local returns this PE's block: its elements in place, valid until Close, and the box that they fill. The box includes
// the ghost cells, and so may reach beyond the array. On a PE that owns nothing, both are empty.
//
// It panics with a *shmem.Error if [BlockCyclic] has given any PE several blocks: use [Array.Blocks].
func (a *Array[T]) Local() (data []T, b Box) {
	if slices.ContainsFunc(a.array.axes, func(x axis) bool { return x.blocks() > x.parts }) {
		agree.Panic(a.array.team, "Array.Local", agree.Invalid("the array is block-cyclic, so range over Blocks"))
	}
	for data, b := range a.blocks("Array.Local") {
		return data, b
	}
	return nil, newBox(len(a.array.axes))
}

// Blocks ranges over this PE's blocks in row-major order, under any layout. Each is as [Array.Local] describes.
func (a *Array[T]) Blocks() iter.Seq2[[]T, Box] { return a.blocks("Array.Blocks") }

func (a *Array[T]) blocks(op string) iter.Seq2[[]T, Box] {
	return func(yield func([]T, Box) bool) {
		if a.array.closed.Load() {
			agree.Panic(a.array.team, op, errArrayClosed)
		}
		data, axes := apply.Slice[T](a.array.mem), a.array.axes
		axes.eachBlock(a.array.team.MyPE(), func(p position, b Box) bool {
			return yield(data[p.block:][:p.volume:p.volume], axes.withGhosts(b))
		})
	}
}

// Sync is collective. When it returns, every Put and Add that any PE made before its own Sync has taken effect,
// and other PEs see every earlier store to a local block.
func (a *Array[T]) Sync() error {
	return agree.Wrap(a.array.team, "Array.Sync", a.array.syncThen(coll.Barrier, a.array.id, nil))
}

// syncThen is a Sync, after which more steps run as part of the same collective. PEs whose values differ get
// shmem.ErrMismatch, so a call on one array cannot stand in for another call, or one on another array.
func (a *array) syncThen(kind coll.Kind, value uint64, steps func(h *coll.Held) error) error {
	group, err := coll.OfTeam(a.team)
	if err = cmp.Or(a.err(), err); err != nil {
		return err
	}
	err = group.Hold(func(h *coll.Held) error {
		if err := h.Agree(kind, value, a.flush()); err != nil || steps == nil {
			return err
		}
		return steps(h)
	})
	if failed, ok := errors.AsType[*coll.RankError](err); ok {
		return fmt.Errorf("PE %d: %w", failed.Rank, failed.Err)
	}
	return err
}

// Close is collective. It completes what is in flight, and frees the array's memory, local blocks included.
// No other call on the array, or on a [Gather] of it, may overlap it.
func (a *Array[T]) Close() error {
	return agree.Wrap(a.array.team, "Array.Close", a.array.syncThen(coll.Close, a.array.id, func(*coll.Held) error {
		a.array.closed.Store(true)
		return a.array.release()
	}))
}
