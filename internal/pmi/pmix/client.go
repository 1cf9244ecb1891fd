// Package pmix is a client of PMIx, which Open MPI's mpirun, prterun and srun --mpi=pmix serve.
//
// PMIx has no stable wire protocol, so the client is libpmix itself, opened at run time. Building needs no header:
// shim.c declares the few types that the PMIx standard's ABI fixes.
//
// The library counts initialisations, so a client that starts after an MPI in the same process shares its connection.
// The reverse does not hold: Open MPI 5 fails to start if it finds the library initialised.
package pmix

import (
	"encoding/base64"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
)

// The variables through which a PMIx server tells a process who it is.
const (
	EnvNamespace = "PMIX_NAMESPACE"
	EnvRank      = "PMIX_RANK"
)

// Library is the name by which the dynamic loader knows libpmix.
const Library = "libpmix.so.2"

// wholeJob is the rank under which PMIx keeps what is true of all.
const wholeJob = math.MaxUint32 - 1

// Client is one rank's connection to its PMIx server. Abort may overlap other calls, and Disconnect any but Pick; nothing else may.
type Client struct {
	openMPI     bool
	namespace   string
	rank, size  int
	program     int         // how many processes have been this rank before
	reconnected atomic.Bool // this rank has been connected before, in this process or another
	barrier     *localBarrier
	round       int // outlives a Finalize, since the server keeps the keys of earlier rounds

	mu   sync.Mutex // keeps Abort from calling into a library that is being finalized
	open bool
}

// Dial opens the first of the libraries that loads, unless the process has one already, and connects to the server.
// openMPI says that the server is in a daemon of mpirun or prterun.
func Dial(libraries []string, openMPI bool) (*Client, error) {
	if err := load(libraries); err != nil {
		return nil, err
	}
	c := &Client{openMPI: openMPI}
	return c, c.connect()
}

// connect does nothing while the client is connected.
func (c *Client) connect() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open {
		return nil
	}
	c.reconnected.Store(c.round > 0)
	if c.namespace, c.rank, c.size, err = initialize(); err != nil {
		return err
	}
	c.open = true
	// A key must be put only once, since other hosts may keep its first value. A script that runs one program after
	// another has them share a rank, so the keys of earlier processes are skipped. Every rank skips the same number.
	for c.round == 0 && hasOwn(c.key(0)) {
		c.program++
		c.reconnected.Store(true)
	}
	localRanks, _ := get(wholeJob, "pmix.lpeers")
	c.barrier = enterLocalBarrier(c.namespace+" "+c.key(c.round), c.rank, localRanks)
	return nil
}

// JobName is the same on every rank, and tells this job from others.
func (c *Client) JobName() string { return c.namespace }

// Rank is this process's number, from 0.
func (c *Client) Rank() int { return c.rank }

// Size is the number of ranks in the job.
func (c *Client) Size() int { return c.size }

// Pick fills dst with the src of some ranks, or with nil of all. It is one put, one fence that brings every rank's
// data to every host, and a local get for each of those ranks.
// It connects again after Finalize, and cannot be interrupted.
func (c *Client) Pick(dst, src []byte, of []int) error {
	if err := c.connect(); err != nil {
		return err
	}
	key := c.key(c.round)
	c.round++
	// A string is the one type of any length that every version's store returns as it was given.
	if err := publish(key, encoding.EncodeToString(src)+terminator, c.listed()); err != nil {
		return err
	}
	count := len(of)
	if of == nil {
		count = c.size
	}
	for i := range count {
		rank := i
		if of != nil {
			rank = of[i]
		}
		text, err := get(rank, key)
		if err != nil {
			return fmt.Errorf("reading the block of rank %d: %w", rank, err)
		}
		if len(text) != encoding.EncodedLen(len(src))+len(terminator) {
			return fmt.Errorf("allgather: rank %d gave a block of another length than rank %d", rank, c.rank)
		}
		if _, err := encoding.Decode(dst[i*len(src):][:len(src)], []byte(text[:len(text)-len(terminator)])); err != nil {
			return fmt.Errorf("reading the block of rank %d: %w", rank, err)
		}
	}
	return nil
}

// listed is how many ranks a fence names one by one, or 0 for the wildcard.
//
// For a wildcard the server waits for its count of local ranks. In Open MPI's daemons it acknowledges a finalize before it
// records it (OpenPMIx 4.2 and 5.0), so it may take the disconnection for a death, and lower that count for good. Later
// fences then end too early. A list is not affected until the count reaches 0, when no fence on that host ever ends.
// But its cost grows with the job. Large jobs therefore use it only
// when they know of an earlier connection, and small ones always, since one of an MPI's leaves no trace. Slurm 22.05
// mishandles lists.
func (c *Client) listed() int {
	const smallJob = 256
	if c.openMPI && (c.reconnected.Load() || c.size <= smallJob) {
		return c.size
	}
	return 0
}

// MayHaveMiscounted reports whether the server has had the chance to make that mistake. It may overlap any call.
func (c *Client) MayHaveMiscounted() bool { return c.openMPI && c.reconnected.Load() }

func (c *Client) key(round int) string { return fmt.Sprintf("farside-%d-%d", c.program, round) }

var encoding = base64.RawStdEncoding

// terminator keeps an empty block from becoming an empty string, which PMIx may drop.
const terminator = "."

// Finalize tells the server that this process may exit, unless an MPI in it is still connected.
// It then waits for the other ranks of this host to do the same.
func (c *Client) Finalize() error {
	if c.barrier != nil {
		defer c.barrier.leave()
		c.barrier = nil
	}
	return c.Disconnect()
}

// Disconnect is Finalize without the wait, for a job that is over.
func (c *Client) Disconnect() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return nil
	}
	c.open = false
	return finalize()
}

// Abort asks the server to end the job with status, and waits for it to answer. It connects if need be.
func (c *Client) Abort(status int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		if _, _, _, err := initialize(); err != nil {
			return err
		}
		c.open = true
	}
	return abort(status)
}
