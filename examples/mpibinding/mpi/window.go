package mpi

/*
#include <mpi.h>

static MPI_Info no_info(void) { return MPI_INFO_NULL; }

static MPI_Datatype element_type(int element) {
	return (MPI_Datatype[]){MPI_UINT8_T, MPI_INT32_T, MPI_INT64_T, MPI_DOUBLE}[element];
}

static MPI_Op operation(int op) {
	return (MPI_Op[]){MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR,
		MPI_BAND, MPI_BOR, MPI_BXOR, MPI_REPLACE, MPI_NO_OP}[op];
}
*/
import "C"

import (
	"slices"
	"unsafe"

	"github.com/farside/farside/osc"
)

// A Window is one of MPI's own. A binding that uses Farside needs none: it is here to be compared
// with an osc.Window, whose synchronisation calls it repeats.
type Window struct {
	handle C.MPI_Win
	comm   Comm
}

// Alloc returns memory that MPI may keep the address of, until Free.
func Alloc(size int) []byte {
	var base unsafe.Pointer
	C.MPI_Alloc_mem(C.MPI_Aint(size), C.no_info(), unsafe.Pointer(&base)) //nolint:gocritic // it objects to what cgo generates
	return unsafe.Slice((*byte)(base), size)
}

// Free gives back memory from Alloc.
func Free(mem []byte) { C.MPI_Free_mem(address(mem)) }

// AllocateWindow makes a window over new memory, which all ranks can map if shared is true.
func (c Comm) AllocateWindow(size, dispUnit int, shared bool) (*Window, []byte) {
	w := &Window{comm: c}
	var base unsafe.Pointer
	if shared {
		C.MPI_Win_allocate_shared(C.MPI_Aint(size), C.int(dispUnit), C.no_info(), c.handle, unsafe.Pointer(&base), &w.handle) //nolint:gocritic // it objects to what cgo generates
	} else {
		C.MPI_Win_allocate(C.MPI_Aint(size), C.int(dispUnit), C.no_info(), c.handle, unsafe.Pointer(&base), &w.handle) //nolint:gocritic // it objects to what cgo generates
	}
	return w, unsafe.Slice((*byte)(base), size)
}

// CreateWindow makes a window over memory from Alloc.
func (c Comm) CreateWindow(mem []byte, dispUnit int) *Window {
	w := &Window{comm: c}
	C.MPI_Win_create(address(mem), C.MPI_Aint(len(mem)), C.int(dispUnit), C.no_info(), c.handle, &w.handle)
	return w
}

// CreateDynamic makes a dynamic window, attaches memory from Alloc and returns its address.
func (c Comm) CreateDynamic(mem []byte) (*Window, int64) {
	w := &Window{comm: c}
	C.MPI_Win_create_dynamic(C.no_info(), c.handle, &w.handle)
	C.MPI_Win_attach(w.handle, address(mem), C.MPI_Aint(len(mem)))
	var at C.MPI_Aint
	C.MPI_Get_address(address(mem), &at)
	return w, int64(at)
}

// An Element is a basic type.
type Element int

// The elements.
const (
	Uint8 Element = iota
	Int32
	Int64
	Float64
)

// A Call is a kind of one-sided operation.
type Call int

// The calls.
const (
	Put Call = iota
	Get
	Accumulate
	GetAccumulate
	FetchAndOp
	CompareAndSwap
)

// An Operation moves Blocks*BlockLen elements, which are adjacent at the origin and a vector
// at the target. Its buffers come from Alloc.
type Operation struct {
	Call                     Call
	Op                       osc.Op
	Element                  Element
	Rank                     int
	Disp                     int64
	Blocks, BlockLen, Stride int
	Src, Compare, Dst        []byte
}

var ops = []osc.Op{
	osc.Sum, osc.Prod, osc.Min, osc.Max, osc.LAnd, osc.LOr, osc.LXor, osc.BAnd, osc.BOr, osc.BXor, osc.Replace, osc.NoOp,
}

// Do starts an operation.
func (w *Window) Do(o Operation) error {
	element, op := C.element_type(C.int(o.Element)), C.operation(C.int(slices.Index(ops, o.Op)))
	var vector C.MPI_Datatype
	C.MPI_Type_vector(C.int(o.Blocks), C.int(o.BlockLen), C.int(o.Stride), element, &vector)
	C.MPI_Type_commit(&vector)
	defer C.MPI_Type_free(&vector)
	src, dst, n := address(o.Src), address(o.Dst), C.int(o.Blocks*o.BlockLen)
	rank, disp := C.int(o.Rank), C.MPI_Aint(o.Disp)
	switch o.Call {
	case Put:
		C.MPI_Put(src, n, element, rank, disp, 1, vector, w.handle)
	case Get:
		C.MPI_Get(dst, n, element, rank, disp, 1, vector, w.handle)
	case Accumulate:
		C.MPI_Accumulate(src, n, element, rank, disp, 1, vector, op, w.handle)
	case GetAccumulate:
		C.MPI_Get_accumulate(src, n, element, dst, n, element, rank, disp, 1, vector, op, w.handle)
	case FetchAndOp:
		C.MPI_Fetch_and_op(src, dst, element, rank, disp, op, w.handle)
	case CompareAndSwap:
		C.MPI_Compare_and_swap(src, address(o.Compare), dst, element, rank, disp, w.handle)
	}
	return nil
}

// done stands for a call's result: MPI has ended the job if it was an error.
func done(C.int) error { return nil }

// Fence is MPI_Win_fence.
func (w *Window) Fence(asserts ...osc.Assert) error {
	if slices.Contains(asserts, osc.NoSucceed) {
		return done(C.MPI_Win_fence(C.MPI_MODE_NOSUCCEED, w.handle))
	}
	return done(C.MPI_Win_fence(0, w.handle))
}

// Lock is MPI_Win_lock.
func (w *Window) Lock(k osc.LockType, rank int, _ ...osc.Assert) error {
	if k == osc.Shared {
		return done(C.MPI_Win_lock(C.MPI_LOCK_SHARED, C.int(rank), 0, w.handle))
	}
	return done(C.MPI_Win_lock(C.MPI_LOCK_EXCLUSIVE, C.int(rank), 0, w.handle))
}

// Unlock is MPI_Win_unlock.
func (w *Window) Unlock(rank int) error { return done(C.MPI_Win_unlock(C.int(rank), w.handle)) }

// LockAll is MPI_Win_lock_all.
func (w *Window) LockAll(...osc.Assert) error { return done(C.MPI_Win_lock_all(0, w.handle)) }

// UnlockAll is MPI_Win_unlock_all.
func (w *Window) UnlockAll() error { return done(C.MPI_Win_unlock_all(w.handle)) }

// Flush is MPI_Win_flush.
func (w *Window) Flush(rank int) error { return done(C.MPI_Win_flush(C.int(rank), w.handle)) }

// Post is MPI_Win_post.
func (w *Window) Post(ranks []int, _ ...osc.Assert) error {
	group := w.group(ranks)
	defer C.MPI_Group_free(&group)
	return done(C.MPI_Win_post(group, 0, w.handle))
}

// Start is MPI_Win_start.
func (w *Window) Start(ranks []int, _ ...osc.Assert) error {
	group := w.group(ranks)
	defer C.MPI_Group_free(&group)
	return done(C.MPI_Win_start(group, 0, w.handle))
}

func (w *Window) group(ranks []int) (group C.MPI_Group) {
	members := make([]C.int, len(ranks))
	for i, rank := range ranks {
		members[i] = C.int(rank)
	}
	var all C.MPI_Group
	C.MPI_Comm_group(w.comm.handle, &all)
	defer C.MPI_Group_free(&all)
	C.MPI_Group_incl(all, C.int(len(members)), unsafe.SliceData(members), &group)
	return group
}

// Complete is MPI_Win_complete.
func (w *Window) Complete() error { return done(C.MPI_Win_complete(w.handle)) }

// Wait is MPI_Win_wait.
func (w *Window) Wait() error { return done(C.MPI_Win_wait(w.handle)) }

// Free is MPI_Win_free.
func (w *Window) Free() error { return done(C.MPI_Win_free(&w.handle)) }
