package main

// #include "shared.h"
import "C"

import "github.com/farside/farside/shmem"

func target(c *C.struct_farside_ctx, pe C.int) shmem.PE { return contextOf(c).PE(int(pe)) }

//export farside_go_put
func farside_go_put(routine C.routine_name, c *C.struct_farside_ctx, dest, source C.const_pointer, n C.size_t, pe C.int, mode C.enum_mode) {
	defer enter(routine).leave()
	if mode == C.BLOCKING {
		shmem.Put(target(c, pe), bytesAt(dest, n), bytesAt(source, n))
	} else {
		shmem.PutNBI(target(c, pe), bytesAt(dest, n), bytesAt(source, n))
	}
}

//export farside_go_get
func farside_go_get(routine C.routine_name, c *C.struct_farside_ctx, dest, source C.const_pointer, n C.size_t, pe C.int, mode C.enum_mode) {
	defer enter(routine).leave()
	if mode == C.BLOCKING {
		shmem.Get(target(c, pe), bytesAt(dest, n), bytesAt(source, n))
	} else {
		shmem.GetNBI(target(c, pe), bytesAt(dest, n), bytesAt(source, n))
	}
}

// scaled multiplies the strides by the size of an element.
func scaled(s C.struct_strides) shmem.Stride {
	size := int(s.size)
	return shmem.Stride{Dst: int(s.dst) * size, Src: int(s.src) * size, Block: int(s.block) * size, Count: int(s.count)}
}

//export farside_go_put_strided
func farside_go_put_strided(routine C.routine_name, c *C.struct_farside_ctx,
	dest C.const_pointer, destBytes C.size_t, source C.const_pointer, sourceBytes C.size_t, s C.struct_strides, pe C.int,
) {
	defer enter(routine).leave()
	shmem.PutStrided(target(c, pe), bytesAt(dest, destBytes), bytesAt(source, sourceBytes), scaled(s))
}

//export farside_go_get_strided
func farside_go_get_strided(routine C.routine_name, c *C.struct_farside_ctx,
	dest C.const_pointer, destBytes C.size_t, source C.const_pointer, sourceBytes C.size_t, s C.struct_strides, pe C.int,
) {
	defer enter(routine).leave()
	shmem.GetStrided(target(c, pe), bytesAt(dest, destBytes), bytesAt(source, sourceBytes), scaled(s))
}

//export farside_go_put_signal
func farside_go_put_signal(routine C.routine_name, c *C.struct_farside_ctx, dest, source C.const_pointer, n C.size_t,
	flag C.const_pointer, value C.uint64_t, operator, pe C.int, mode C.enum_mode,
) {
	defer enter(routine).leave()
	op := shmem.SignalSet(uint64(value))
	if operator == C.SHMEM_SIGNAL_ADD {
		op = shmem.SignalAdd(uint64(value))
	}
	if mode == C.BLOCKING {
		shmem.PutSignal(target(c, pe), bytesAt(dest, n), bytesAt(source, n), valueAt[uint64](flag), op)
	} else {
		shmem.PutSignalNBI(target(c, pe), bytesAt(dest, n), bytesAt(source, n), valueAt[uint64](flag), op)
	}
}

//export farside_go_amo
func farside_go_amo(routine C.routine_name, c *C.struct_farside_ctx, addr C.const_pointer, pe C.int, a C.struct_amo) C.uint64_t {
	defer enter(routine).leave()
	if a.width == 4 {
		return C.uint64_t(amo(target(c, pe), valueAt[uint32](addr), &a))
	}
	return C.uint64_t(amo(target(c, pe), valueAt[uint64](addr), &a))
}

func amo[T uint32 | uint64](pe shmem.PE, word *T, a *C.struct_amo) (previous T) {
	switch operand, compare := T(a.operand), T(a.compare); a.result {
	case C.RETURNED:
		return fetchingAMO(pe, a.op, word, operand, compare)
	case C.STORED_LATER:
		nonblockingAMO(pe, a.op, valueAt[T](C.const_pointer(a.fetch)), word, operand, compare)
	default:
		plainAMO(pe, a.op, word, operand)
	}
	return 0
}

func plainAMO[T uint32 | uint64](pe shmem.PE, op C.enum_amo_op, word *T, v T) {
	switch op {
	case C.AMO_SWAP:
		shmem.AtomicSet(pe, word, v)
	case C.AMO_ADD:
		shmem.AtomicAdd(pe, word, v)
	case C.AMO_AND:
		shmem.AtomicAnd(pe, word, v)
	case C.AMO_OR:
		shmem.AtomicOr(pe, word, v)
	default:
		shmem.AtomicXor(pe, word, v)
	}
}

func fetchingAMO[T uint32 | uint64](pe shmem.PE, op C.enum_amo_op, word *T, v, compare T) T {
	switch op {
	case C.AMO_LOAD:
		return shmem.AtomicFetch(pe, word)
	case C.AMO_SWAP:
		return shmem.AtomicSwap(pe, word, v)
	case C.AMO_COMPARE_SWAP:
		return shmem.AtomicCompareSwap(pe, word, compare, v)
	case C.AMO_ADD:
		return shmem.AtomicFetchAdd(pe, word, v)
	case C.AMO_AND:
		return shmem.AtomicFetchAnd(pe, word, v)
	case C.AMO_OR:
		return shmem.AtomicFetchOr(pe, word, v)
	default:
		return shmem.AtomicFetchXor(pe, word, v)
	}
}

func nonblockingAMO[T uint32 | uint64](pe shmem.PE, op C.enum_amo_op, fetch, word *T, v, compare T) {
	switch op {
	case C.AMO_LOAD:
		shmem.AtomicFetchNBI(pe, fetch, word)
	case C.AMO_SWAP:
		shmem.AtomicSwapNBI(pe, fetch, word, v)
	case C.AMO_COMPARE_SWAP:
		shmem.AtomicCompareSwapNBI(pe, fetch, word, compare, v)
	case C.AMO_ADD:
		shmem.AtomicFetchAddNBI(pe, fetch, word, v)
	case C.AMO_AND:
		shmem.AtomicFetchAndNBI(pe, fetch, word, v)
	case C.AMO_OR:
		shmem.AtomicFetchOrNBI(pe, fetch, word, v)
	default:
		shmem.AtomicFetchXorNBI(pe, fetch, word, v)
	}
}
