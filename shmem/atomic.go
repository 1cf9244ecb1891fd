package shmem

import "github.com/farside/farside/internal/engine"

// AtomicInt is the integer types that atomics and waits work on.
type AtomicInt interface {
	~int32 | ~int64 | ~int | ~uint32 | ~uint64 | ~uint
}

// Atomic is the types that can be fetched, set, swapped and added atomically.
//
// Every atomic operation works on one PE's copy of an aligned word of symmetric memory, and is atomic
// against the others of that type, whichever PE, goroutine or transport they come from.
// One that returns a value is complete on return. The others are complete after a quiet, and only
// then has an NBI form stored the word's previous value in *fetched, which may be any memory.
type Atomic interface {
	AtomicInt | ~float32 | ~float64
}

// AtomicFetch returns *p on pe.
func AtomicFetch[T Atomic](pe PE, p *T) T { return update(pe, p, load|fetching, 0, 0) }

// AtomicFetchNBI is [AtomicFetch] without the wait.
func AtomicFetchNBI[T Atomic](pe PE, fetched, p *T) { startUpdate(pe, fetched, p, load, 0, 0) }

// AtomicSet sets *p on pe to v.
func AtomicSet[T Atomic](pe PE, p *T, v T) { update(pe, p, swap, v, 0) }

// AtomicSwap sets *p on pe to v, and returns its previous value.
func AtomicSwap[T Atomic](pe PE, p *T, v T) T { return update(pe, p, swap|fetching, v, 0) }

// AtomicSwapNBI is [AtomicSwap] without the wait.
func AtomicSwapNBI[T Atomic](pe PE, fetched, p *T, v T) { startUpdate(pe, fetched, p, swap, v, 0) }

// AtomicCompareSwap sets *p on pe to new if it equals old. It returns the previous value either way.
func AtomicCompareSwap[T AtomicInt](pe PE, p *T, old, new T) (prev T) { //nolint:revive // as in sync/atomic
	return update(pe, p, compareSwap|fetching, new, old)
}

// AtomicCompareSwapNBI is [AtomicCompareSwap] without the wait.
func AtomicCompareSwapNBI[T AtomicInt](pe PE, fetched, p *T, old, new T) { //nolint:revive // as in sync/atomic
	startUpdate(pe, fetched, p, compareSwap, new, old)
}

// AtomicAdd adds v to *p on pe.
func AtomicAdd[T Atomic](pe PE, p *T, v T) { update(pe, p, add, v, 0) }

// AtomicFetchAdd is [AtomicAdd] that returns the previous value.
func AtomicFetchAdd[T Atomic](pe PE, p *T, v T) T { return update(pe, p, add|fetching, v, 0) }

// AtomicFetchAddNBI is [AtomicFetchAdd] without the wait.
func AtomicFetchAddNBI[T Atomic](pe PE, fetched, p *T, v T) { startUpdate(pe, fetched, p, add, v, 0) }

// AtomicInc adds 1 to *p on pe.
func AtomicInc[T AtomicInt](pe PE, p *T) { update(pe, p, add, 1, 0) }

// AtomicFetchInc is [AtomicInc] that returns the previous value.
func AtomicFetchInc[T AtomicInt](pe PE, p *T) T { return update(pe, p, add|fetching, 1, 0) }

// AtomicFetchIncNBI is [AtomicFetchInc] without the wait.
func AtomicFetchIncNBI[T AtomicInt](pe PE, fetched, p *T) { startUpdate(pe, fetched, p, add, 1, 0) }

// AtomicAnd does *p &= v on pe.
func AtomicAnd[T AtomicInt](pe PE, p *T, v T) { update(pe, p, and, v, 0) }

// AtomicFetchAnd is [AtomicAnd] that returns the previous value.
func AtomicFetchAnd[T AtomicInt](pe PE, p *T, v T) T { return update(pe, p, and|fetching, v, 0) }

// AtomicFetchAndNBI is [AtomicFetchAnd] without the wait.
func AtomicFetchAndNBI[T AtomicInt](pe PE, fetched, p *T, v T) {
	startUpdate(pe, fetched, p, and, v, 0)
}

// AtomicOr does *p |= v on pe.
func AtomicOr[T AtomicInt](pe PE, p *T, v T) { update(pe, p, or, v, 0) }

// AtomicFetchOr is [AtomicOr] that returns the previous value.
func AtomicFetchOr[T AtomicInt](pe PE, p *T, v T) T { return update(pe, p, or|fetching, v, 0) }

// AtomicFetchOrNBI is [AtomicFetchOr] without the wait.
func AtomicFetchOrNBI[T AtomicInt](pe PE, fetched, p *T, v T) { startUpdate(pe, fetched, p, or, v, 0) }

// AtomicXor does *p ^= v on pe.
func AtomicXor[T AtomicInt](pe PE, p *T, v T) { update(pe, p, xor, v, 0) }

// AtomicFetchXor is [AtomicXor] that returns the previous value.
func AtomicFetchXor[T AtomicInt](pe PE, p *T, v T) T { return update(pe, p, xor|fetching, v, 0) }

// AtomicFetchXorNBI is [AtomicFetchXor] without the wait.
func AtomicFetchXorNBI[T AtomicInt](pe PE, fetched, p *T, v T) {
	startUpdate(pe, fetched, p, xor, v, 0)
}

func startUpdate[T Atomic](pe PE, fetched, p *T, how mode, v, compare T) {
	r, offset := pe.locateWord("p", bytesOf(pe.ctx, p))
	pe.must(pe.contextFor(kindOf[T]()).StartFetchAtomic(r, offset, describe(operation[T](how), v, compare), bytesOf(pe.ctx, fetched), nil))
}

// update is the slow path of the function of that name.
func (pe PE) update(word []byte, how mode, a engine.Atomic) (prev uint64) {
	arg := "p"
	if how&signalling != 0 {
		arg = "sig"
	}
	r, offset := pe.locateWord(arg, word)
	var err error
	switch h := pe.contextFor(how); {
	case how&fetching != 0:
		prev, err = h.FetchAtomic(r, offset, a)
	case how&signalling != 0:
		err = h.Signal(r, offset, a)
	default:
		err = h.Atomic(r, offset, a)
	}
	pe.must(err)
	return prev
}

func (pe PE) contextFor(how mode) *engine.Context {
	if how&floating != 0 {
		return pe.context().Floating()
	}
	return pe.context()
}
