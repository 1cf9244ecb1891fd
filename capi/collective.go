package main

// #include "shared.h"
import "C"

import (
	"fmt"
	"math/bits"

	"github.com/farside/farside/shmem"
)

// on runs a collective, and returns what its routine does.
func on(g C.struct_group, collective func(t *shmem.Team)) C.int {
	t := members(g)
	if t == nil {
		return -1
	}
	collective(t)
	return 0
}

// times saturates, so that a length which overflows is refused.
func times(n C.size_t, factor int) C.size_t {
	if factor != 0 && n > longest/C.size_t(factor) {
		return ^C.size_t(0)
	}
	return n * C.size_t(factor)
}

//export farside_go_sync
func farside_go_sync(routine C.routine_name, g C.struct_group) C.int {
	defer enter(routine).leave()
	return on(g, (*shmem.Team).Sync)
}

// A copier runs the collectives that only copy, for one type of element, which the PEs then compare. Lengths are in bytes.
type copier interface {
	broadcast(t *shmem.Team, dest, source C.const_pointer, n C.size_t, root int)
	collect(t *shmem.Team, dest, source C.const_pointer, n C.size_t)
	fcollect(t *shmem.Team, dest, source C.const_pointer, n C.size_t)
	alltoall(t *shmem.Team, dest, source C.const_pointer, n C.size_t)
	alltoalls(t *shmem.Team, dest, source C.const_pointer, s C.struct_strides)
}

// copiers is indexed like reducers. A sign makes no difference to a copy, and bytes agree with every type.
var copiers = [...][17]copier{
	C.SIGNED:      {1: copies[byte]{1}, 2: copies[int16]{2}, 4: copies[int32]{4}, 8: copies[int64]{8}},
	C.UNSIGNED:    {1: copies[byte]{1}, 2: copies[uint16]{2}, 4: copies[uint32]{4}, 8: copies[uint64]{8}},
	C.REAL:        {4: copies[float32]{4}, 8: copies[float64]{8}},
	C.LONG_DOUBLE: {16: copies[byte]{1}}, // which Go has no type for
}

type copies[T any] struct{ size C.size_t }

func (c copies[T]) at(p C.const_pointer, bytes C.size_t) []T {
	if bytes > longest {
		return sliceAt[T](p, bytes) // which refuses it
	}
	return sliceAt[T](p, bytes>>bits.TrailingZeros64(uint64(c.size)))
}

func (c copies[T]) broadcast(t *shmem.Team, dest, source C.const_pointer, n C.size_t, root int) {
	shmem.Broadcast(t, c.at(dest, n), c.at(source, n), root)
}

func (c copies[T]) collect(t *shmem.Team, dest, source C.const_pointer, n C.size_t) {
	var room []T
	if dest != nil {
		room = c.at(dest, longest) // C does not give its length
	}
	shmem.Collect(t, room, c.at(source, n))
}

func (c copies[T]) fcollect(t *shmem.Team, dest, source C.const_pointer, n C.size_t) {
	shmem.FCollect(t, c.at(dest, times(n, t.NPEs())), c.at(source, n))
}

func (c copies[T]) alltoall(t *shmem.Team, dest, source C.const_pointer, n C.size_t) {
	all := times(n, t.NPEs())
	shmem.AllToAll(t, c.at(dest, all), c.at(source, all))
}

func (c copies[T]) alltoalls(t *shmem.Team, dest, source C.const_pointer, s C.struct_strides) {
	reach := func(stride C.ptrdiff_t) C.size_t {
		if s.count == 0 {
			return 0
		}
		return times(min(times(times(s.count, t.NPEs())-1, int(stride)), longest)+1, int(s.size))
	}
	dst, src := c.at(dest, reach(s.dst)), c.at(source, reach(s.src))
	s.size /= c.size // so that the strides come out in elements of T
	shmem.AllToAllStrided(t, dst, src, scaled(s))
}

//export farside_go_broadcast
func farside_go_broadcast(routine C.routine_name, g C.struct_group, e C.struct_element, dest, source C.const_pointer, n C.size_t, root C.int) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) {
		if t.MyPE() != int(root) {
			source = dest
		} else if g.active_set {
			dest = source // the deprecated form leaves the root's destination alone
		}
		copiers[e.number][e.size].broadcast(t, dest, source, n, int(root))
	})
}

//export farside_go_collect
func farside_go_collect(routine C.routine_name, g C.struct_group, e C.struct_element, dest, source C.const_pointer, n C.size_t) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) { copiers[e.number][e.size].collect(t, dest, source, n) })
}

//export farside_go_fcollect
func farside_go_fcollect(routine C.routine_name, g C.struct_group, e C.struct_element, dest, source C.const_pointer, n C.size_t) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) { copiers[e.number][e.size].fcollect(t, dest, source, n) })
}

//export farside_go_alltoall
func farside_go_alltoall(routine C.routine_name, g C.struct_group, e C.struct_element, dest, source C.const_pointer, n C.size_t) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) { copiers[e.number][e.size].alltoall(t, dest, source, n) })
}

//export farside_go_alltoalls
func farside_go_alltoalls(routine C.routine_name, g C.struct_group, e C.struct_element, dest, source C.const_pointer, s C.struct_strides) C.int {
	defer enter(routine).leave()
	if s.dst < 1 || s.src < 1 {
		panic(fmt.Errorf("the strides are %d and %d, and must be at least 1", s.dst, s.src))
	}
	return on(g, func(t *shmem.Team) { copiers[e.number][e.size].alltoalls(t, dest, source, s) })
}

//export farside_go_alltoall_counter
func farside_go_alltoall_counter(routine C.routine_name, dest, source C.const_pointer, n C.size_t, counter C.const_pointer) {
	defer enter(routine).leave()
	shmem.AllToAllCounter(running().world, bytesAt(dest, n), bytesAt(source, n), valueAt[int64](counter))
}

//export farside_go_broadcast_counter
func farside_go_broadcast_counter(routine C.routine_name, id C.team_id, dest, source C.const_pointer, n C.size_t, counter C.const_pointer) {
	defer enter(routine).leave()
	shmem.BroadcastCounter(running().team(id), bytesAt(dest, n), bytesAt(source, n), valueAt[int64](counter))
}
