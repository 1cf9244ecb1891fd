// Mpibinding uses a real MPI's messages and Farside's windows in one program.
//
//	CC=mpicc go build && mpiexec -n 4 ./mpibinding
//
// The ranks share out tasks through a counter in a window, and put their results in another.
// Rank 0 serves both while it waits in MPI for each rank's report. At the end it is the other way
// round: rank 0 takes MPI's messages while it waits in Farside.
package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/farside/farside/examples/mpibinding/mpi"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

const (
	tasks   = 1000
	goodbye = "goodbye"
)

func main() {
	world := mpi.Init()
	if err := run(world); err != nil {
		fmt.Fprintf(os.Stderr, "rank %d: %v\n", world.Rank(), err)
		world.Abort(1)
	}
	mpi.Finalize()
}

func run(world mpi.Comm) error {
	comm, err := osc.Init(wpool.WithGroup(world), wpool.WithProgress(mpi.Progress)) // all that it takes to start inside MPI
	if err != nil {
		return err
	}
	counter, err := osc.Allocate[int64](comm, 1)
	if err != nil {
		return err
	}
	squares := make([]int64, tasks)
	results, err := osc.Create(comm, squares)
	if err != nil {
		return err
	}
	done, err := work(counter, results)
	if err != nil {
		return err
	}
	if world.Rank() != 0 {
		world.Send(binary.LittleEndian.AppendUint64(nil, done), 0)
		world.Barrier()
		world.SendSynchronous([]byte(goodbye), 0)
		return errors.Join(comm.Barrier(), comm.Close())
	}
	for rank, report := 1, make([]byte, 8); rank < world.Size(); rank++ {
		world.Receive(report, rank)
		done += binary.LittleEndian.Uint64(report)
	}
	if err := errors.Join(hearGoodbyes(world, comm), comm.Close()); err != nil {
		return err
	}
	for task, square := range squares {
		if square != int64(task*task) || done != tasks {
			return fmt.Errorf("check failed: %d tasks were done, and task %d gave %d", done, task, square)
		}
	}
	fmt.Printf("%d ranks did %d tasks\n", world.Size(), done)
	return nil
}

// hearGoodbyes waits in Farside for ranks that are blocked in MPI until this one has matched their messages.
func hearGoodbyes(world mpi.Comm, comm *osc.Comm) error {
	var receives []func() []byte
	for rank := 1; rank < world.Size(); rank++ {
		receives = append(receives, world.StartReceive(len(goodbye), rank))
	}
	world.Barrier() // so that the messages come after the receives
	if err := comm.Barrier(); err != nil {
		return err
	}
	for _, wait := range receives {
		if heard := string(wait()); heard != goodbye {
			return fmt.Errorf("check failed: a rank said %q", heard)
		}
	}
	return nil
}

// work takes tasks until none is left. Their results are on rank 0 when it returns.
func work(counter, results *osc.Win[int64]) (done uint64, err error) {
	if err := errors.Join(counter.LockAll(), results.LockAll()); err != nil {
		return 0, err
	}
	for ; ; done++ {
		task, err := counter.FetchAndOp(1, osc.At{Rank: 0}, osc.Sum)
		if err != nil {
			return 0, err
		}
		if task >= tasks {
			return done, errors.Join(counter.UnlockAll(), results.UnlockAll())
		}
		if err := results.Put([]int64{task * task}, osc.At{Rank: 0, Disp: int(task)}); err != nil {
			return 0, err
		}
	}
}
