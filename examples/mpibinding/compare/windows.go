package main

import (
	"github.com/farside/farside/examples/mpibinding/mpi"
	"github.com/farside/farside/osc"
)

// A window is MPI's or Farside's.
type window interface {
	Do(mpi.Operation) error
	Fence(...osc.Assert) error
	Lock(osc.LockType, int, ...osc.Assert) error
	Unlock(int) error
	LockAll(...osc.Assert) error
	UnlockAll() error
	Flush(int) error
	Post([]int, ...osc.Assert) error
	Start([]int, ...osc.Assert) error
	Complete() error
	Wait() error
	Free() error
}

// A part is a window and this rank's memory in it.
type part struct {
	window
	mem     []byte
	address int64 // of mem, in a dynamic window
	fromMPI bool  // mem is to be given to mpi.Free
}

func (p program) openMPI() (*part, error) {
	w := new(part)
	switch unit := p.dispUnit(p.comm.Rank()); p.flavor {
	case osc.FlavorCreate:
		w.mem, w.fromMPI = mpi.Alloc(windowSize), true
		w.window = p.comm.CreateWindow(w.mem, unit)
	case osc.FlavorDynamic:
		w.mem, w.fromMPI = mpi.Alloc(windowSize), true
		w.window, w.address = p.comm.CreateDynamic(w.mem)
	default:
		w.window, w.mem = p.comm.AllocateWindow(windowSize, unit, p.flavor == osc.FlavorShared)
	}
	return w, nil
}

func (p program) openFarside(comm *osc.Comm) (_ *part, err error) {
	var win *osc.Window
	w := &part{mem: make([]byte, windowSize)}
	switch unit := p.dispUnit(comm.Rank()); p.flavor {
	case osc.FlavorCreate:
		win, err = osc.CreateWindow(comm, w.mem, unit)
	case osc.FlavorAllocate:
		win, err = osc.AllocateWindow(comm, windowSize, unit)
	case osc.FlavorShared:
		win, err = osc.AllocateSharedWindow(comm, windowSize, unit)
	default:
		win, err = osc.CreateDynamic(comm)
	}
	if err != nil {
		return nil, err
	}
	if w.window = (farsideWindow{win}); p.flavor == osc.FlavorDynamic {
		w.address, err = osc.Attach(win, w.mem)
	} else {
		w.mem = win.Bytes()
	}
	return w, err
}

type farsideWindow struct{ *osc.Window }

func (w farsideWindow) Do(o mpi.Operation) error {
	element, n := elements[o.Element].datatype, o.Blocks*o.BlockLen
	vector, err := osc.Vector(o.Blocks, o.BlockLen, o.Stride, element)
	if err != nil {
		return err
	}
	src, dst := osc.BufAs(o.Src, n, element), osc.BufAs(o.Dst, n, element)
	one, all := osc.Target{Rank: o.Rank, Disp: o.Disp}, osc.Target{Rank: o.Rank, Disp: o.Disp, Count: 1, Type: vector}
	switch o.Call {
	case mpi.Put:
		return w.Put(src, all)
	case mpi.Get:
		return w.Get(dst, all)
	case mpi.Accumulate:
		return w.Accumulate(src, all, o.Op)
	case mpi.GetAccumulate:
		return w.GetAccumulate(dst, src, all, o.Op)
	case mpi.FetchAndOp:
		return w.FetchAndOp(dst, src, one, o.Op)
	default:
		return w.CompareAndSwap(dst, osc.BufAs(o.Compare, 1, element), src, one)
	}
}
