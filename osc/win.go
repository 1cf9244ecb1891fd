package osc

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// Win is a window of elements of T, which holds no pointers. Its operations are the Window's,
// with T as the datatype at both ends.
//
// Win[T]{w} puts that face on any window, such as a dynamic one. A displacement is still in the target's
// units, which are elements only if the window was made as a Win[T].
type Win[T any] struct{ *Window }

// At is a place in a window: a displacement in a rank's part.
type At struct{ Rank, Disp int }

func (at At) target() Target { return Target{Rank: at.Rank, Disp: int64(at.Disp)} }

// Allocate makes a window in which the caller has n new, zeroed elements. It is collective,
// and n may differ between ranks. Ranks on one host reach each other's parts with loads and stores.
func Allocate[T any](c *Comm, n int, opts ...Option) (*Win[T], error) {
	size, err := sizeOf[T](n)
	return newWin[T](c, windowArgs{call: "Allocate", flavor: FlavorAllocate, size: size, err: err}, opts)
}

// AllocateShared is [Allocate] for ranks on one host, with the guarantees of [AllocateSharedWindow].
func AllocateShared[T any](c *Comm, n int, opts ...Option) (*Win[T], error) {
	size, err := sizeOf[T](n)
	return newWin[T](c, windowArgs{call: "AllocateShared", flavor: FlavorShared, size: size, err: err}, opts)
}

// Create makes a window in which the caller's part is s. It is collective. See [CreateWindow].
func Create[T any](c *Comm, s []T, opts ...Option) (*Win[T], error) {
	_, err := sizeOf[T](len(s))
	return newWin[T](c, windowArgs{call: "Create", flavor: FlavorCreate, mem: apply.Bytes(s), err: err}, opts)
}

func newWin[T any](c *Comm, p windowArgs, opts []Option) (*Win[T], error) {
	unit, _ := sizeOf[T](1)
	e := elementOf[T]()
	p.unit, p.err = int(unit), cmp.Or(p.err, e.err)
	w, err := c.newWindow(p, opts)
	if err != nil {
		return nil, err
	}
	w.typed, w.element = (*T)(nil), e
	for i := range w.near {
		if t := &w.near[i]; t.unit == uint64(unit) {
			t.elements = uint(t.mem.Size / unit)
		}
	}
	w.counts = e.scalar == apply.Int64 || e.scalar == apply.Uint64
	return &Win[T]{w}, nil
}

// native reports whether the window was made for T, which has then been checked.
func (w *Win[T]) native() bool {
	_, ok := w.typed.(*T)
	return ok
}

func (w *Win[T]) elementType() *element {
	if w.native() {
		return w.element
	}
	return elementOf[T]()
}

func (w *Win[T]) view(mem []byte) []T {
	if w.elementType().err != nil {
		return nil
	}
	return apply.Slice[T](mem)
}

// Local returns the caller's part. It is valid until Free.
func (w *Win[T]) Local() []T { return w.view(w.Bytes()) }

// Shared returns a rank's part as local memory, or nil. See [Window.SharedQuery].
func (w *Win[T]) Shared(rank int) ([]T, error) {
	mem, _, err := w.SharedQuery(rank)
	return w.view(mem), err
}

// GetAccumulate is Accumulate that also fetches what the target held into dst, as Get does.
// src has dst's length, except that NoOp ignores it. The two must not overlap.
func (w *Win[T]) GetAccumulate(dst, src []T, at At, op Op) error {
	return w.Window.GetAccumulate(Buf(dst), Buf(src), at.target(), op)
}

// RPut is Put with a request, which is done when src is reusable. See [Window.RPut].
func (w *Win[T]) RPut(src []T, at At) (*Request, error) {
	r := w.newRequest("RPut", at.Rank)
	return r.started(w.copyElements(r.follow(operation{verb: put}), w.elementType(), nil, apply.Bytes(src), at))
}

// RGet is Get with a request, which is done when dst is filled.
func (w *Win[T]) RGet(dst []T, at At) (*Request, error) {
	r := w.newRequest("RGet", at.Rank)
	return r.started(w.copyElements(r.follow(operation{verb: get}), w.elementType(), apply.Bytes(dst), nil, at))
}

// RAccumulate is Accumulate with a request, which is done when src is reusable.
func (w *Win[T]) RAccumulate(src []T, at At, op Op) (*Request, error) {
	return w.Window.RAccumulate(Buf(src), at.target(), op)
}

// RGetAccumulate is GetAccumulate with a request, which is done when dst is filled and src is reusable.
func (w *Win[T]) RGetAccumulate(dst, src []T, at At, op Op) (*Request, error) {
	return w.Window.RGetAccumulate(Buf(dst), Buf(src), at.target(), op)
}

// keepable returns b, or a copy if it is on the stack, so that a slow path which keeps a source
// does not make every caller allocate it.
func keepable(b []byte) []byte {
	if sys.OnStack(b) {
		return append(make([]byte, 0, len(b)), b...)
	}
	return sys.Unescaped(b)
}

// copyElements is a put or a get of whole elements, on any path.
func (w *Window) copyElements(o operation, e *element, dst, src []byte, at At) error {
	if e.err != nil {
		return e.err
	}
	t, err := w.reach(at.Rank, mayAccess)
	if t == nil {
		return err
	}
	n := int64(len(dst) + len(src))
	mem, offset, err := w.locate(t, int64(at.Disp), 0, n)
	switch {
	case err != nil:
		return err
	case mem == nil:
		return w.issueSplit(o, t, int64(at.Disp), []apply.Run{{Len: n, Count: 1}}, whole(keepable(src)), whole(dst))
	case len(src) > 0 && sys.OnStack(src):
		w.begin()
		return w.ctx.Put(mem, offset, src)
	}
	return w.issue(o, mem, offset, sys.Unescaped(src), dst)
}

// Accumulate is Put, but combines src with the target, atomically for each element.
// See [Window.Accumulate]. A struct or array of one basic type is combined field by field.
func (w *Win[T]) Accumulate(src []T, at At, op Op) error {
	o, data := op.operation(accumulate), apply.Bytes(src)
	if o.update.Type = w.elementType().scalar; op != NoOp && apply.Allowed(o.update.Op, o.update.Type) {
		if mem, offset, _ := w.word(at.Rank, int64(at.Disp), len(data)); mem != nil && len(data) > 0 {
			return w.failed("Accumulate", at.Rank, w.update(mem, offset, o.update, nil, data))
		}
	}
	// Whatever is unusual, or wrong, is left to the general form.
	b := Buf([]T(nil))
	if b.element.err == nil {
		b = Buf(apply.Slice[T](keepable(data)))
	}
	return w.Window.Accumulate(b, at.target(), op)
}

func (w *Win[T]) fetchAndOp(v T, at At, op Op) (prev T, err error) {
	e := w.elementType()
	if mem, offset := w.elementsAt(at, 1); mem != nil && apply.Allowed(apply.Op(op), e.scalar) {
		err = w.update(mem, offset, engine.Update{Op: apply.Op(op), Type: e.scalar}, apply.BytesOf(&prev), apply.BytesOf(&v))
		return prev, w.failed("FetchAndOp", at.Rank, err)
	}
	if err = e.err; err == nil {
		if typ := cmp.Or(e.pair, e.plain); isPredefined(typ) {
			err = w.Window.fetchAndOp(apply.BytesOf(&prev), apply.BytesOf(&v), at.Rank, int64(at.Disp), op, typ.Basic())
		} else {
			err = faultf(ErrType, "the call takes a number, a bool or a value-index pair")
		}
	}
	return prev, w.failed("FetchAndOp", at.Rank, err)
}

func (w *Win[T]) compareAndSwap(old, replacement T, at At) (prev T, err error) {
	err = w.Window.compareAndSwap(apply.BytesOf(&prev), apply.BytesOf(&old), apply.BytesOf(&replacement), at.Rank, int64(at.Disp), w.elementType().scalar)
	return prev, w.failed("CompareAndSwap", at.Rank, err)
}
