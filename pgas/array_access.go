package pgas

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/shmem"
)

// Get copies any box of the array to the start of dst, and returns when it is there. It is not collective,
// and not atomic: an element that is being written meanwhile may come out torn.
func (a *Array[T]) Get(dst []T, b Box) error {
	return agree.Wrap(a.array.team, "Array.Get", a.array.get(apply.Bytes(dst), b))
}

// StartGet is [Array.Get] without the wait. Until the request is complete, dst is in use,
// and a write to the box may or may not show in it. b is reusable on return.
func (a *Array[T]) StartGet(dst []T, b Box) *Request {
	mem := apply.Bytes(dst)
	w := a.array.walkers.Get().(*walker)
	defer a.array.walkers.Put(w)
	err := a.array.transfer(w, opGet, mem, b)
	if err == nil && w.request.Done() && w.request.Err() == nil {
		check.Of(a.array.pool).Done(w.request)
		return completed
	}
	a.array.ctx.Push()
	r := &Request{a.array, w.request, mem, err}
	w.request = new(engine.Request)
	return r
}

// A Request tells when an [Array.StartGet] is complete. Any goroutine may use it, any number of times.
type Request struct {
	array  *array
	engine *engine.Request // nil if the get was complete at once
	dst    []byte          // holding it keeps it off the caller's stack
	err    error           // of starting it
}

var completed = new(Request)

// Wait returns once the buffer is no longer in use. Unless there is an error, it then holds the box.
func (r *Request) Wait() error {
	if r.engine == nil {
		return nil
	}
	return agree.Wrap(r.array.team, "Array.StartGet", cmp.Or(r.err, r.array.pool.Await(r.engine)))
}

// Test reports whether Wait would return at once.
func (r *Request) Test() bool {
	if r.engine != nil && !r.engine.Done() {
		r.array.pool.Poll()
	}
	done := r.engine == nil || r.engine.Done()
	if done && r.engine != nil {
		check.Of(r.array.pool).Done(r.engine)
	}
	return done
}

// Put copies the start of src to any box of the array. It is not collective. src is reusable on return,
// and must not be the box's own memory.
func (a *Array[T]) Put(b Box, src []T) error {
	return agree.Wrap(a.array.team, "Array.Put", a.array.write(opPut, b, apply.Bytes(src)))
}

// Add is [Array.Put], but adds src to the box. For each element it is atomic with every other Add.
func Add[T shmem.Number](a *Array[T], b Box, src []T) error {
	return agree.Wrap(a.array.team, "Add", a.array.write(opAdd, b, apply.Bytes(src)))
}

// Flush returns once every Put and Add that this PE has made has taken effect. It is not collective.
// Call it before telling another PE by other means that the data is there.
func (a *Array[T]) Flush() error {
	err := a.array.err()
	if err == nil {
		err = a.array.flush()
	}
	return agree.Wrap(a.array.team, "Array.Flush", err)
}

func (a *array) flush() error {
	written := a.written.Load()
	err := a.ctx.Flush(engine.AllRanks)
	if err == nil && written != a.flushed.Load() {
		a.flushed.Store(written) // a slower flush may set it back, which only costs fences
	}
	return err
}

// follow orders what comes next to a PE after the earlier writes, which may have taken another lane.
func (a *array) follow(r *engine.Remote) error {
	if a.written.Load() == a.flushed.Load() {
		return nil
	}
	return a.ctx.Fence(r.Rank)
}

type arrayOp uint8

const (
	opGet arrayOp = iota
	opPut
	opAdd
)

func (a *array) get(dst []byte, b Box) error {
	w := a.walkers.Get().(*walker)
	err := a.transfer(w, opGet, dst, b)
	if failed := a.pool.Await(w.request); failed != nil {
		return cmp.Or(err, failed) // the request keeps its error, so the walker is dropped
	}
	a.walkers.Put(w)
	return err
}

func (a *array) write(op arrayOp, b Box, src []byte) error {
	w := a.walkers.Get().(*walker)
	err := a.transfer(w, op, src, b)
	if !a.ctx.Idle() {
		a.written.Inc()
	}
	a.walkers.Put(w)
	return err
}

// transfer starts an operation on each owner of a box. The buffer may be on the stack.
func (a *array) transfer(w *walker, op arrayOp, buffer []byte, b Box) error {
	n, err := a.check(b, len(buffer))
	if err != nil || n == 0 {
		return err
	}
	w.aim(b, b, a.size)
	pass := walk{w, a.axes, a.size, func(batch *batchOfRuns) {
		if err == nil {
			err = a.issue(w, op, buffer, batch)
		}
	}}
	sys.UnescapedPointer(&pass).owners(0, 0, 0) // which keeps neither the closure nor the buffer
	return err
}

// check returns the size of a box in bytes, if the array and a buffer of that many both hold it.
func (a *array) check(b Box, buffer int) (int, error) {
	if err := a.err(); err != nil {
		return 0, err
	}
	if len(b.Lo) != len(a.shape) || len(b.Hi) != len(a.shape) {
		return 0, agree.Invalid("%s does not have the array's %d dimensions", b.describe(), len(a.shape))
	}
	n := a.size
	for dim, length := range a.shape {
		switch lo, hi := b.Lo[dim], b.Hi[dim]; {
		case lo > hi:
			return 0, agree.Invalid("%s ends before it starts", b.describe())
		case lo < 0 || hi > length:
			return 0, fmt.Errorf("%w: %s is not within the shape %v", engine.ErrRange, b.describe(), a.shape)
		default:
			n *= hi - lo
		}
	}
	if buffer < n {
		return 0, agree.Invalid("%s has %d elements, and the buffer only %d", b.describe(), n/a.size, buffer/a.size)
	}
	return n, nil
}

// describe copies the box, so that its callers' can stay on the stack.
func (b Box) describe() string {
	return fmt.Sprintf("the box from %v to %v", slices.Clone(b.Lo), slices.Clone(b.Hi))
}

func (a *array) issue(w *walker, op arrayOp, buffer []byte, b *batchOfRuns) error {
	r, local := &a.remotes[b.pe], engine.Layout{Mem: buffer, Runs: b.local}
	switch err := a.follow(r); {
	case err != nil:
		return err
	case op == opAdd:
		return a.ctx.StartAccumulateRuns(r, 0, b.remote, a.sum, local, nil, nil)
	case op == opPut && b.contiguous():
		return a.ctx.Put(r, b.remote[0].Offset, buffer[b.local[0].Offset:][:b.local[0].Len])
	case op == opPut:
		return a.ctx.PutRuns(r, 0, b.remote, local)
	case r.Mapped() != nil || !sys.OnStack(buffer):
		return a.startGet(sys.Unescaped(buffer), b, w.request)
	}
	// A reply cannot be delivered to a stack, which may move.
	_, _, n, _ := apply.Span(b.remote)
	w.bounce = resized(w.bounce, int(n))
	err := a.startGet(w.bounce, &batchOfRuns{b.pe, b.remote, []apply.Run{{Len: n, Count: 1}}}, w.request)
	if err = cmp.Or(err, a.pool.Await(w.request)); err == nil {
		apply.Scatter(buffer, 0, b.local, w.bounce)
	}
	return err
}

func (a *array) startGet(dst []byte, b *batchOfRuns, request *engine.Request) error {
	r := &a.remotes[b.pe]
	if b.contiguous() {
		return a.ctx.StartGet(r, b.remote[0].Offset, dst[b.local[0].Offset:][:b.local[0].Len], request)
	}
	return a.ctx.StartGetRuns(r, 0, b.remote, engine.Layout{Mem: dst, Runs: b.local}, request)
}

// startGets starts every batch of a plan, unless one fails.
func (a *array) startGets(dst []byte, plan []batchOfRuns, request *engine.Request) (err error) {
	for i := 0; i < len(plan) && err == nil; i++ {
		if err = a.follow(&a.remotes[plan[i].pe]); err == nil {
			err = a.startGet(dst, &plan[i], request)
		}
	}
	return err
}
