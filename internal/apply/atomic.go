package apply

import (
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
)

// AtomicOp is an operation on one aligned word, done by the processor's atomic
// instructions. Its values travel between processes, and zero is invalid.
type AtomicOp uint8

// The atomic operations.
const (
	AtomicLoad AtomicOp = iota + 1
	AtomicSwap
	AtomicAdd
	AtomicAnd
	AtomicOr
	AtomicXor
	AtomicCompareSwap // stores the operand if the word equals compare
	AtomicAddFloat    // float32 or float64, by the word's width
	AtomicAddHalves   // 64 bits only: adds each 32-bit half, with no carry between them
)

var atomicNames = [...]string{
	AtomicLoad: "AtomicLoad", AtomicSwap: "AtomicSwap", AtomicAdd: "AtomicAdd",
	AtomicAnd: "AtomicAnd", AtomicOr: "AtomicOr", AtomicXor: "AtomicXor",
	AtomicCompareSwap: "AtomicCompareSwap", AtomicAddFloat: "AtomicAddFloat", AtomicAddHalves: "AtomicAddHalves",
}

// Valid reports whether op is one of the atomic operations.
func (op AtomicOp) Valid() bool { return op >= AtomicLoad && op <= AtomicAddHalves }

// ValidFor reports whether op is defined on a word of that many bytes.
func (op AtomicOp) ValidFor(width int) bool {
	return op.Valid() && (width == 8 || width == 4 && op != AtomicAddHalves)
}

func (op AtomicOp) String() string {
	if !op.Valid() {
		return "AtomicOp(" + strconv.Itoa(int(op)) + ")"
	}
	return atomicNames[op]
}

// Atomic32 applies op to *p and returns what *p held. It panics unless op.ValidFor(4).
func Atomic32(op AtomicOp, p *uint32, operand, compare uint32) (prev uint32) {
	switch op {
	case AtomicLoad:
		return atomic.LoadUint32(p)
	case AtomicSwap:
		return atomic.SwapUint32(p, operand)
	case AtomicAdd:
		return atomic.AddUint32(p, operand) - operand
	case AtomicAnd:
		return atomic.AndUint32(p, operand)
	case AtomicOr:
		return atomic.OrUint32(p, operand)
	case AtomicCompareSwap:
		for !atomic.CompareAndSwapUint32(p, compare, operand) {
			if prev = atomic.LoadUint32(p); prev != compare {
				return prev
			}
		}
		return compare
	}
	for {
		prev = atomic.LoadUint32(p)
		if atomic.CompareAndSwapUint32(p, prev, next32(op, prev, operand)) {
			return prev
		}
	}
}

// Atomic64 applies op to *p and returns what *p held. It panics unless op is valid.
func Atomic64(op AtomicOp, p *uint64, operand, compare uint64) (prev uint64) {
	switch op {
	case AtomicLoad:
		return atomic.LoadUint64(p)
	case AtomicSwap:
		return atomic.SwapUint64(p, operand)
	case AtomicAdd:
		return atomic.AddUint64(p, operand) - operand
	case AtomicAnd:
		return atomic.AndUint64(p, operand)
	case AtomicOr:
		return atomic.OrUint64(p, operand)
	case AtomicCompareSwap:
		for !atomic.CompareAndSwapUint64(p, compare, operand) {
			if prev = atomic.LoadUint64(p); prev != compare {
				return prev
			}
		}
		return compare
	}
	for {
		prev = atomic.LoadUint64(p)
		if atomic.CompareAndSwapUint64(p, prev, next64(op, prev, operand)) {
			return prev
		}
	}
}

// next32 and next64 compute the operations that have no instruction of their own.
func next32(op AtomicOp, word, operand uint32) uint32 {
	switch op {
	case AtomicXor:
		return word ^ operand
	case AtomicAddFloat:
		a, b := math.Float32frombits(word), math.Float32frombits(operand)
		return math.Float32bits(canonicalNaN(a+b, a, b))
	}
	panic(fmt.Errorf("%w: %v on 32 bits", ErrOp, op))
}

func next64(op AtomicOp, word, operand uint64) uint64 {
	switch op {
	case AtomicXor:
		return word ^ operand
	case AtomicAddFloat:
		a, b := math.Float64frombits(word), math.Float64frombits(operand)
		return math.Float64bits(canonicalNaN(a+b, a, b))
	case AtomicAddHalves:
		return (word>>32+operand>>32)<<32 | uint64(uint32(word)+uint32(operand))
	}
	panic(fmt.Errorf("%w: %v on 64 bits", ErrOp, op))
}
