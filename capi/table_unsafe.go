package main

// #include <stdlib.h>
// #include "shared.h"
// extern char **environ;
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/engine"
)

// table is what C knows of the job.
var table = &C.farside_job

// longest is more bytes than any address space has.
const longest = 1 << 56

var errNull = errors.New("a buffer is a null pointer")

// sliceAt views n elements of the program's memory.
func sliceAt[T any](p C.const_pointer, n C.size_t) []T {
	var element T
	switch {
	case n == 0:
		return nil
	case p == nil:
		panic(errNull)
	case uintptr(n) > longest/unsafe.Sizeof(element):
		panic(fmt.Errorf("the length is negative or too large: %d", int64(n)))
	}
	return unsafe.Slice((*T)(p), n)
}

func bytesAt(p C.const_pointer, n C.size_t) []byte { return sliceAt[byte](p, n) }

func valueAt[T any](p C.const_pointer) *T { return &sliceAt[T](p, 1)[0] }

func pointerTo[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// calloc returns n zeroed elements that C may keep.
func calloc[T any](n int) []T {
	var element T
	p := C.calloc(C.size_t(n), C.size_t(unsafe.Sizeof(element)))
	if p == nil {
		panic(engine.ErrNoMemory)
	}
	return unsafe.Slice((*T)(p), n)
}

func free[T any](p *T) { C.free(unsafe.Pointer(p)) }

// cEnvironment returns the process's environment as it is now. Go's is a copy from when its runtime started.
func cEnvironment() (entries []string) {
	for at := C.environ; at != nil && *at != nil; at = (**C.char)(unsafe.Add(unsafe.Pointer(at), unsafe.Sizeof(*at))) {
		entries = append(entries, C.GoString(*at))
	}
	return entries
}

func bytesOf(s C.struct_span) []byte { return bytesAt(C.const_pointer(s.base), s.size) }

// publish tells C about the job, which opens its direct path.
func (j *job) publish() {
	c, pool := table, j.pool
	c.peers = &calloc[C.struct_peer](pool.Size())[0]
	c.segment[C.HEAP].base = (*C.char)(pointerTo(pool.Heap().Bytes()))
	c.my_pe, c.n_pes = C.int(pool.Rank()), C.int(pool.Size())
	c.oversubscribed = C.bool(pool.Oversubscribed())
	served := slices.ContainsFunc(pool.Ranks(), func(rank int) bool { return !pool.Direct(rank) })
	c.polls = C.bool(served || pool.Observed() || pool.Survives())
	c.mixed_programs = j.programs.byPE != nil
	j.publishHeap()
	c.ctx = C.struct_farside_ctx{npes: C.uint(pool.Size()), team: C.WORLD_TEAM}
	pool.SetForeignGates(j.shutGates)
}

// shutGates sends C's operations through Go, where farside status can see them. Afterwards C asks for each mapping again.
func (j *job) shutGates() (reopen func()) {
	eachPeer := func(f func(*C.struct_peer)) {
		j.peers.Lock()
		defer j.peers.Unlock()
		for rank := 0; !j.withdrawn && rank < j.pool.Size(); rank++ {
			f(j.peer(C.int(rank)))
		}
	}
	eachPeer(func(p *C.struct_peer) {
		for segment := range p.base {
			store(&p.base[segment], nil)
		}
	})
	return func() { eachPeer(func(p *C.struct_peer) { atomic.StoreUint32((*uint32)(&p.asked), 0) }) }
}

// publishHeap follows every allocation. Other threads may be communicating.
func (j *job) publishHeap() {
	if j.pool.AnyNICAtomics() {
		atomic.StoreUint32((*uint32)(&table.nic_atomics), 1)
	}
	atomic.StoreUint64((*uint64)(&table.segment[C.HEAP].size), uint64(j.pool.Heap().Size()))
}

// withdraw sends every later call to the slow path, which refuses it.
func (j *job) withdraw() {
	j.peers.Lock()
	defer j.peers.Unlock()
	j.withdrawn = true
	free(table.peers)
	*table = C.struct_job{my_pe: table.my_pe, n_pes: table.n_pes}
}

//export farside_go_map
func farside_go_map(routine C.routine_name, rank C.int) {
	defer enter(routine).leave()
	j := running()
	peer := j.peer(rank)
	defer atomic.StoreUint32((*uint32)(&peer.asked), 1)
	if !j.pool.Direct(int(rank)) || j.pool.Observed() {
		return
	}
	heap := j.segments[C.HEAP].Remote(int(rank))
	mapped, err := j.pool.ControlOf(int(rank)) // and not the gate, which farside status shuts for a moment
	must(err)
	store(&peer.watch, mapped.WatchedWord())
	j.openSegment(rank, C.HEAP, heap.At(mapped, 0))
	if !j.programs.differs(int(rank)) {
		j.openGlobals(rank)
	}
}

func (j *job) peer(rank C.int) *C.struct_peer { return &unsafe.Slice(table.peers, j.pool.Size())[rank] }

func (j *job) openSegment(rank C.int, segment int, base unsafe.Pointer) {
	own, err := j.segments[segment].Remote(int(rank)).OwnerAddress()
	must(err)
	peer := j.peer(rank)
	atomic.StoreUint64((*uint64)(&peer.own_base[segment]), own)
	store(&peer.base[segment], base)
}

// openGlobals opens the direct path to a PE's variables, if it is open to its heap. They stay with Go if that PE
// serves them by messages, or has fewer than this one.
func (j *job) openGlobals(rank C.int) {
	if atomic.LoadPointer((*unsafe.Pointer)(unsafe.Pointer(&j.peer(rank).base[C.HEAP]))) == nil {
		return
	}
	globals := j.segments[C.GLOBALS]
	if mem, err := globals.Remote(int(rank)).Map(0, globals.Size()); err == nil && mem != nil {
		j.openSegment(rank, C.GLOBALS, pointerTo(mem))
	}
}

func store[T any](field **T, p unsafe.Pointer) {
	atomic.StorePointer((*unsafe.Pointer)(unsafe.Pointer(field)), p)
}

//export farside_go_wake
func farside_go_wake(rank C.int, segment C.enum_segment, offset, n C.size_t) {
	running().segments[segment].Remote(int(rank)).Wake(int64(offset), int64(n))
}
