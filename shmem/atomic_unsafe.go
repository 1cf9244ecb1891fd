package shmem

import (
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// A mode is an atomic operation and what its call waits for, in one register.
type mode uint16

const (
	load        = mode(apply.AtomicLoad)
	swap        = mode(apply.AtomicSwap)
	add         = mode(apply.AtomicAdd)
	and         = mode(apply.AtomicAnd)
	or          = mode(apply.AtomicOr)
	xor         = mode(apply.AtomicXor)
	compareSwap = mode(apply.AtomicCompareSwap)

	fetching   mode = 1 << 8  // wait for the previous value
	signalling mode = 1 << 9  // after the earlier puts, and at once
	floating   mode = 1 << 10 // on a floating-point number; only the slow path sets it
)

// operation returns what m does to a T.
func operation[T Atomic](m mode) apply.AtomicOp {
	op := apply.AtomicOp(m)
	if isFloat := T(1)/2 != 0; isFloat && op == apply.AtomicAdd {
		return apply.AtomicAddFloat
	}
	return op
}

// update is every blocking atomic. Its result means something only if how has fetching.
// The conditions are nested because the compiler makes worse code of a conjunction.
func update[T Atomic](pe PE, p *T, how mode, v, compare T) T {
	op, width := operation[T](how), unsafe.Sizeof(v)
	if pe.exists() && uintptr(unsafe.Pointer(p))&(width-1) == 0 {
		r := pe.peer()
		start, m := r.mapped()
		if offset, ok := pe.ctx.inHeap(unsafe.Pointer(p), width); ok && start != nil && m != nil {
			if !pe.ctx.pool.AnyNICAtomics() {
				var prev uint64
				switch word := unsafe.Add(start, offset); {
				case width == 4:
					prev = uint64(apply.Atomic32(op, (*uint32)(word), uint32(bitsOf(v)), uint32(bitsOf(compare))))
				case op == apply.AtomicAdd:
					prev = atomic.AddUint64((*uint64)(word), bitsOf(v)) - bitsOf(v)
				case op == apply.AtomicCompareSwap:
					prev = compareSwap64((*uint64)(word), bitsOf(compare), bitsOf(v))
				case op == apply.AtomicSwap:
					prev = atomic.SwapUint64((*uint64)(word), bitsOf(v))
				case how == xor:
					apply.Xor64((*uint64)(word), bitsOf(v))
				default:
					prev = apply.Atomic64(op, (*uint64)(word), bitsOf(v), bitsOf(compare))
				}
				if r.Awaited(m, offset, int64(width)) && op != apply.AtomicLoad {
					r.Wake(offset, int64(width))
				}
				return fromBits[T](prev)
			}
		}
	}
	return updateSlowly(pe, p, how, v, compare)
}

//go:noinline
func updateSlowly[T Atomic](pe PE, p *T, how mode, v, compare T) T {
	return fromBits[T](pe.update(bytesOf(pe.ctx, p), how|kindOf[T](), describe(operation[T](how), v, compare)))
}

func kindOf[T Atomic]() mode {
	if T(1)/2 != 0 {
		return floating
	}
	return 0
}

// compareSwap64 is small enough to inline, which apply.Atomic64 is not.
func compareSwap64(word *uint64, old, v uint64) (prev uint64) {
	for !atomic.CompareAndSwapUint64(word, old, v) {
		if prev = atomic.LoadUint64(word); prev != old {
			return prev
		}
	}
	return old
}

func describe[T Atomic](op apply.AtomicOp, v, compare T) engine.Atomic {
	return engine.Atomic{Op: op, Width: uint8(unsafe.Sizeof(v)), Operand: bitsOf(v), Compare: bitsOf(compare)}
}

func bitsOf[T Atomic](v T) uint64 {
	if unsafe.Sizeof(v) == 4 {
		return uint64(*(*uint32)(unsafe.Pointer(&v)))
	}
	return *(*uint64)(unsafe.Pointer(&v))
}

// fromBits relies on the processor being little-endian, as all that Farside runs on are.
func fromBits[T Atomic](bits uint64) T { return *(*T)(unsafe.Pointer(&bits)) }

// loadWord reads a local word that other PEs write.
func loadWord[T AtomicInt](p *T) T {
	if unsafe.Sizeof(*p) == 4 {
		return T(atomic.LoadUint32((*uint32)(unsafe.Pointer(p))))
	}
	return T(atomic.LoadUint64((*uint64)(unsafe.Pointer(p))))
}
