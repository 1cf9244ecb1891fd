package main

// #include "mpi_host.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/farside/farside/internal/status"
)

// A hostComm is a communicator of the host's, during a collective call on it.
type hostComm struct {
	handle          unsafe.Pointer
	rank, worldSize int
	worldRanks      []int
}

func (c *hostComm) allgather(src []byte) ([]byte, error) {
	all := make([]byte, len(src)*len(c.worldRanks))
	if !C.farside_mpi_allgather(c.handle, pointerTo(all), pointerTo(src), C.size_t(len(src))) {
		return nil, errors.New("MPI_Allgather failed")
	}
	return all, nil
}

// agree fails on every rank if own is an error on any. A rank that just left would keep the others waiting in the host.
func (c *hostComm) agree(own error) error {
	failed := []byte{0}
	if own != nil {
		failed[0] = 1
	}
	all, err := c.allgather(failed)
	if own != nil {
		return own
	}
	if first := slices.Index(all, 1); first >= 0 {
		return fmt.Errorf("rank %d of MPI_COMM_WORLD could not start Farside", c.worldRanks[first])
	}
	return err
}

// A poolGroup is a hostComm in the pool's order of ranks, so that reports number them as the world does.
type poolGroup struct {
	comm  *hostComm
	pool  *mpiPool
	ranks []int // by rank in comm
}

func (g poolGroup) Rank() int                         { return g.ranks[g.comm.rank] }
func (g poolGroup) Size() int                         { return len(g.ranks) }
func (g poolGroup) Serve(report func() status.Report) { g.pool.report = report }

func (g poolGroup) Allgather(dst, src []byte) error {
	all, err := g.comm.allgather(src)
	for i := 0; i < len(g.ranks) && err == nil; i++ {
		copy(dst[g.ranks[i]*len(src):], all[i*len(src):][:len(src)])
	}
	return err
}
