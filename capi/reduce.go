package main

// #cgo nocallback farside_reduce_long_doubles
// #cgo noescape farside_reduce_long_doubles
// #include "shared.h"
import "C"

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/shmem"
)

// A reduction is one call of a reduce, to_all or scan routine.
type reduction struct {
	team         *shmem.Team
	dest, source C.const_pointer
	n            C.size_t
	op           C.enum_reduce_op
	extent       C.enum_extent
}

// reducers is indexed by the kind of number and its size.
var reducers = [...][17]func(reduction){
	C.SIGNED:      {1: integers[int8], 2: integers[int16], 4: integers[int32], 8: integers[int64]},
	C.UNSIGNED:    {1: integers[uint8], 2: integers[uint16], 4: integers[uint32], 8: integers[uint64]},
	C.REAL:        {4: reals[float32], 8: reals[float64]},
	C.LONG_DOUBLE: {16: longDoubles},
	C.COMPLEX:     {8: numbers[complex64], 16: numbers[complex128]},
}

//export farside_go_reduce
func farside_go_reduce(routine C.routine_name, g C.struct_group, dest, source C.const_pointer, n C.size_t, r C.struct_reduction) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) { reducers[r.number][r.size](reduction{t, dest, source, n, r.op, r.extent}) })
}

func integers[T shmem.Integer](r reduction) {
	switch r.op {
	case C.OP_AND:
		reduce(r, shmem.And[T])
	case C.OP_OR:
		reduce(r, shmem.Or[T])
	case C.OP_XOR:
		reduce(r, shmem.Xor[T])
	default:
		reals[T](r)
	}
}

func reals[T shmem.Real](r reduction) {
	switch r.op {
	case C.OP_MAX:
		reduce(r, shmem.Max[T])
	case C.OP_MIN:
		reduce(r, shmem.Min[T])
	default:
		numbers[T](r)
	}
}

func numbers[T shmem.Number](r reduction) {
	if r.op == C.OP_SUM {
		reduce(r, shmem.Sum[T])
	} else {
		reduce(r, shmem.Prod[T])
	}
}

type longDouble [2]uint64

var longDoubleOps = [...]apply.Op{C.OP_MAX: apply.Max, C.OP_MIN: apply.Min, C.OP_SUM: apply.Sum, C.OP_PROD: apply.Prod}

// longDoubles goes below package shmem, which would take the operation for a user's own, and not compare the PEs'.
func longDoubles(r reduction) {
	const size = len(longDouble{}) * 8
	g, err := coll.OfTeam(r.team)
	must(err)
	op := r.op
	how := coll.Reduction{Size: size, Element: coll.LongDouble, Op: longDoubleOps[op], Apply: func(acc, in []byte) {
		C.farside_reduce_long_doubles(op, pointerTo(acc), pointerTo(in), C.size_t(len(in)/size))
	}}
	dst, src := apply.Bytes(sliceAt[longDouble](r.dest, r.n)), apply.Bytes(sliceAt[longDouble](r.source, r.n))
	if r.extent == C.TOTAL {
		must(g.Reduce(dst, src, how))
	} else {
		must(g.Scan(dst, src, how, r.extent == C.EXSCAN))
	}
}

func reduce[T any](r reduction, op shmem.Op[T]) {
	switch dst, src := sliceAt[T](r.dest, r.n), sliceAt[T](r.source, r.n); r.extent {
	case C.TOTAL:
		shmem.Reduce(r.team, dst, src, op)
	case C.INSCAN:
		shmem.InScan(r.team, dst, src, op)
	default:
		shmem.ExScan(r.team, dst, src, op)
	}
}
