package shmem

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
)

// An Op combines in into acc, element by element: acc[i] = acc[i] op in[i]. It must be associative,
// but need not commute: acc comes from lower PE numbers than in. It may be given any part of the
// arrays, an empty one too, and must neither keep its arguments nor change in.
//
// [Sum], [Prod], [Min], [Max], [And], [Or] and [Xor] are Ops, and use vector instructions.
// PEs that pass different ones of these get [ErrMismatch]. Any other Op is taken to agree with all.
type Op[T any] func(acc, in []T)

// Integer is the types that [And], [Or] and [Xor] work on.
type Integer interface {
	AtomicInt | ~int8 | ~int16 | ~uint8 | ~uint16 | ~uintptr
}

// Real is the types that [Min] and [Max] work on.
type Real interface {
	Integer | ~float32 | ~float64
}

// Number is the types that [Sum] and [Prod] work on.
type Number interface {
	Real | ~complex64 | ~complex128
}

// Sum is the [Op] that adds. Integers wrap around.
func Sum[T Number](acc, in []T) {
	// One number is the commonest case. Only a NaN needs more, to have the same bits everywhere.
	if len(in) == 1 {
		if sum := acc[0] + in[0]; sum == sum { //nolint:gocritic,staticcheck // false for a NaN
			acc[0] = sum
			return
		}
	}
	combine(apply.Sum, acc, in)
}

// Prod is the [Op] that multiplies. Integers wrap around.
func Prod[T Number](acc, in []T) { combine(apply.Prod, acc, in) }

// Min is the [Op] that does what Go's min does.
func Min[T Real](acc, in []T) { combine(apply.Min, acc, in) }

// Max is the [Op] that does what Go's max does.
func Max[T Real](acc, in []T) { combine(apply.Max, acc, in) }

// And is the [Op] of bitwise and.
func And[T Integer](acc, in []T) { combine(apply.BAnd, acc, in) }

// Or is the [Op] of bitwise or.
func Or[T Integer](acc, in []T) { combine(apply.BOr, acc, in) }

// Xor is the [Op] of bitwise exclusive or.
func Xor[T Integer](acc, in []T) { combine(apply.BXor, acc, in) }

func combine[T Number](op apply.Op, acc, in []T) {
	if len(in) == 0 {
		answerProbe(op, apply.Bytes(acc[:cap(acc)]))
	}
	apply.Reduce(op, apply.TypeOf[T](), apply.Bytes(acc), apply.Bytes(in))
}

// Reduce combines every PE's src with op, and gives each the result at the start of dst, which may be src.
// For a given size of team, the result has the same bits on every PE and every transport.
// It is a collective like [Broadcast].
func Reduce[T any](t *Team, dst, src []T, op Op[T]) { fold(t, whole, dst, src, op) }

// ReduceValue is [Reduce] for one value.
func ReduceValue[T any](t *Team, v T, op Op[T]) T {
	var result T
	fold(t, whole, one(&result), one(&v), op)
	return result
}

// InScan is [Reduce] that gives PE i the result over PEs 0 to i.
func InScan[T any](t *Team, dst, src []T, op Op[T]) { fold(t, inclusive, dst, src, op) }

// ExScan is [Reduce] that gives PE i the result over PEs 0 to i-1. PE 0 gets zeros.
func ExScan[T any](t *Team, dst, src []T, op Op[T]) { fold(t, exclusive, dst, src, op) }

// An extent says which PEs' sources go into a PE's result.
type extent uint8

const (
	whole extent = iota
	inclusive
	exclusive
)

func fold[T any](t *Team, over extent, dst, src []T, op Op[T]) {
	g, element := groupFor[T](t)
	to := leading(t, dst, len(src))
	if op == nil {
		t.job.fail(noPE, invalid("op is nil"))
	}
	a := t.adapter.Swap(nil)
	if a == nil {
		a = newAdapter()
	}
	a.op = op
	if code := codeOf(op); code != a.code {
		a.code, a.builtin = code, builtinOf(op)
	}
	if a.builtin != 0 && element == coll.Untyped {
		element = coll.Element(apply.Uint8) // these bytes are numbers
	}
	r := coll.Reduction{Size: max(sizeOf[T](), 1), Element: element, Op: a.builtin, Apply: a.apply}
	if over == whole {
		t.job.must(g.Reduce(to, apply.Bytes(src), r))
	} else {
		t.job.must(g.Scan(to, apply.Bytes(src), r, over == exclusive))
	}
	t.adapter.Store(a)
}

// An adapter presents an Op of any type as a function on bytes. A team keeps one between
// reductions, since a closure for each would be an allocation.
type adapter struct {
	op    interface{ onBytes(acc, in []byte) }
	apply func(acc, in []byte)

	code    uintptr  // of the latest op
	builtin apply.Op // what builtinOf said of it
}

func newAdapter() *adapter {
	a := new(adapter)
	a.apply = func(acc, in []byte) { a.op.onBytes(acc, in) }
	return a
}

func (op Op[T]) onBytes(acc, in []byte) { op(apply.Slice[T](acc), apply.Slice[T](in)) }
