// Package atomics has atomic operations and fair locks on the memory of other ranks,
// for runtimes built on [wpool].
//
// An operation acts on an aligned word of 32 or 64 bits. It is atomic against all others of this
// package on that word, from any rank and by any transport. Those that one worker sends to one rank
// take effect in order. Those that return a value wait for it; the rest complete at a flush.
// None is collective or needs the target to make a call, and any goroutine may make any.
// A word outside its region is a [wpool.ErrRange], and a misaligned one a [wpool.ErrAlign].
package atomics

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/wpool"
)

// Word is a type that atomic operations act on.
type Word interface {
	~int32 | ~uint32 | ~int64 | ~uint64
}

// An Op is a way to change a word.
type Op struct{ op apply.AtomicOp }

// The operations.
var (
	Set = Op{apply.AtomicSwap}
	Add = Op{apply.AtomicAdd}
	And = Op{apply.AtomicAnd}
	Or  = Op{apply.AtomicOr}
	Xor = Op{apply.AtomicXor}
)

// Update starts to apply op, with the operand v, to the word at an offset in r.
// The target has the result after [wpool.Worker.Flush].
func Update[T Word](w *wpool.Worker, r *wpool.Remote, offset int, op Op, v T) error {
	return contextOf(w).Atomic(remote(r), int64(offset), describe(op.op, v, 0))
}

// Signal is Update, but takes effect after all the worker's earlier operations to that rank,
// puts included, and is sent at once.
func Signal[T Word](w *wpool.Worker, r *wpool.Remote, offset int, op Op, v T) error {
	return contextOf(w).Signal(remote(r), int64(offset), describe(op.op, v, 0))
}

// FetchUpdate is Update, but waits, and returns what the word held.
func FetchUpdate[T Word](w *wpool.Worker, r *wpool.Remote, offset int, op Op, v T) (prev T, err error) {
	return fetch[T](w, r, offset, describe(op.op, v, 0))
}

// Load waits for the word's value.
func Load[T Word](w *wpool.Worker, r *wpool.Remote, offset int) (T, error) {
	return fetch[T](w, r, offset, describe[T](apply.AtomicLoad, 0, 0))
}

// CompareSwap stores replacement if the word holds old, and waits for what it held.
func CompareSwap[T Word](w *wpool.Worker, r *wpool.Remote, offset int, old, replacement T) (prev T, err error) {
	return fetch[T](w, r, offset, describe(apply.AtomicCompareSwap, replacement, old))
}

func describe[T Word](op apply.AtomicOp, operand, compare T) engine.Atomic {
	width := uint8(len(apply.BytesOf(&operand)))
	return engine.Atomic{Op: op, Width: width, Operand: uint64(operand), Compare: uint64(compare)}
}

func fetch[T Word](w *wpool.Worker, r *wpool.Remote, offset int, a engine.Atomic) (T, error) {
	prev, err := contextOf(w).FetchAtomic(remote(r), int64(offset), a)
	return T(prev), err
}

func contextOf(w *wpool.Worker) *engine.Context { return (*engine.Context)(w) }
func remote(r *wpool.Remote) *engine.Remote     { return (*engine.PublicRemote)(r).Inner() }
