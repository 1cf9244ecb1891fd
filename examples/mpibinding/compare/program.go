package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/farside/farside/examples/mpibinding/mpi"
	"github.com/farside/farside/osc"
)

// A program is one epoch of each kind. Every rank draws the whole of it, and does its own share.
type program struct {
	comm   mpi.Comm
	flavor osc.Flavor
	seed   uint64
}

// An outcome is what one rank saw: after each epoch, its memory and what it had fetched.
type outcome struct {
	operations      int // of all ranks
	memory, fetched [][]byte
}

func (p program) dispUnit(rank int) int {
	if p.flavor == osc.FlavorDynamic {
		return 1
	}
	return 1 << ((rank + int(p.seed)) % 4)
}

func (p program) run(open func() (*part, error)) (out outcome, err error) {
	w, err := open()
	if err != nil {
		return out, err
	}
	me, n := p.comm.Rank(), p.comm.Size()
	plans, values := rand.New(rand.NewPCG(p.seed, uint64(p.flavor))), rand.New(rand.NewPCG(p.seed, uint64(100+me)))
	addresses := make([]byte, 8*n)
	err = errors.Join(p.comm.Allgather(addresses, binary.LittleEndian.AppendUint64(nil, uint64(w.address))), p.locally(w, func() {
		for cell := range cells {
			fill(values, w.mem[cell*cellSize:][:cellSize], elementOf(cell))
		}
	}))
	buffers := mpi.Alloc(3 * n * windowSize)
	defer mpi.Free(buffers)
	for i := 0; i < len(epochs) && err == nil; i++ {
		clear(buffers)
		var mine []mpi.Operation
		for _, s := range planEpoch(plans, n) {
			if out.operations++; s.origin != me {
				continue
			}
			o, room := s.Operation, buffers[3*len(mine)*cellSize:]
			o.Disp = int64(binary.LittleEndian.Uint64(addresses[8*o.Rank:])) + o.Disp/int64(p.dispUnit(o.Rank))
			o.Src, o.Compare, o.Dst = room[:cellSize], room[cellSize:2*cellSize], room[2*cellSize:3*cellSize]
			fill(values, room[:2*cellSize], o.Element)
			mine = append(mine, o)
		}
		if err = epochs[i].run(w, n, mine); err == nil {
			out.fetched = append(out.fetched, slices.Clone(buffers))
			err = p.locally(w, func() { out.memory = append(out.memory, slices.Clone(w.mem)) })
		}
	}
	if err != nil {
		return out, err
	}
	if err = w.Free(); w.fromMPI {
		mpi.Free(w.mem)
	}
	return out, err
}

// locally runs f, which loads or stores this rank's memory, while no operation is under way.
func (p program) locally(w window, f func()) error {
	p.comm.Barrier()
	defer p.comm.Barrier()
	if err := w.Lock(osc.Exclusive, p.comm.Rank()); err != nil {
		return err
	}
	f()
	return w.Unlock(p.comm.Rank())
}

var epochs = []struct {
	name string
	run  func(w window, ranks int, ops []mpi.Operation) error
}{
	{"fence", func(w window, _ int, ops []mpi.Operation) error {
		return errors.Join(w.Fence(), doAll(w, ops, -1), w.Fence(osc.NoSucceed))
	}},
	{"post and start", func(w window, ranks int, ops []mpi.Operation) error {
		all := make([]int, ranks)
		for rank := range all {
			all[rank] = rank
		}
		return errors.Join(w.Post(all), w.Start(all), doAll(w, ops, -1), w.Complete(), w.Wait())
	}},
	{"exclusive lock", lockEach(osc.Exclusive)},
	{"shared lock", lockEach(osc.Shared)},
	{"lock-all", func(w window, ranks int, ops []mpi.Operation) error {
		err := w.LockAll()
		for rank := range ranks {
			err = errors.Join(err, doAll(w, ops, rank), w.Flush(rank))
		}
		return errors.Join(err, w.UnlockAll())
	}},
}

func lockEach(kind osc.LockType) func(window, int, []mpi.Operation) error {
	return func(w window, ranks int, ops []mpi.Operation) (err error) {
		for rank := range ranks {
			err = errors.Join(err, w.Lock(kind, rank), doAll(w, ops, rank), w.Unlock(rank))
		}
		return err
	}
}

// doAll starts the operations on one target, or on all if that is negative.
func doAll(w window, ops []mpi.Operation, target int) (err error) {
	for _, o := range ops {
		if target < 0 || o.Rank == target {
			err = errors.Join(err, w.Do(o))
		}
	}
	return err
}

func (ours outcome) compare(theirs outcome) error {
	for i, epoch := range epochs {
		err := errors.Join(differ("the window", ours.memory[i], theirs.memory[i]), differ("the buffers", ours.fetched[i], theirs.fetched[i]))
		if err != nil {
			return fmt.Errorf("after the %s epoch: %w", epoch.name, err)
		}
	}
	return nil
}

func differ(what string, ours, theirs []byte) error {
	for i := range ours {
		if ours[i] != theirs[i] {
			return fmt.Errorf("byte %d of %s is %#02x with Farside and %#02x with MPI", i, what, ours[i], theirs[i])
		}
	}
	return nil
}
