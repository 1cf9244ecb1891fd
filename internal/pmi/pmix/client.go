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
	"time"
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

// A Daemon is the process id of the daemon of mpirun or prterun that holds the server.
type Daemon int

const (
	// NoDaemon is for another launcher's server.
	NoDaemon Daemon = 0
	// UnseenDaemon is for one that is no ancestor of this process.
	UnseenDaemon Daemon = -1
)

// Client is one rank's connection to its PMIx server. Abort may overlap other calls, and Disconnect any but Pick; nothing else may.
type Client struct {
	daemon      Daemon
	namespace   string
	rank, size  int
	program     int  // how many processes have been this rank before
	reconnected bool // this rank has been connected before, in this process or another
	barrier     *localBarrier
	round       int // outlives a Finalize, since the server keeps the keys of earlier rounds

	mu   sync.Mutex // keeps Abort from calling into a library that is being finalized
	open bool
}

// Dial opens the first of the libraries that loads, unless the process has one already, and connects to the server.
func Dial(libraries []string, daemon Daemon) (*Client, error) {
	if err := load(libraries); err != nil {
		return nil, err
	}
	c := &Client{daemon: daemon}
	return c, c.connect()
}

// connect does nothing while the client is connected.
func (c *Client) connect() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open {
		return nil
	}
	c.reconnected = c.round > 0
	if c.namespace, c.rank, c.size, err = initialize(); err != nil {
		return err
	}
	c.open = true
	for c.round == 0 && !c.claimProgram() {
		c.program++
		c.reconnected = true
	}
	localRanks, _ := get(wholeJob, "pmix.lpeers")
	c.barrier = enterLocalBarrier(c.namespace+" "+c.key(c.round), c.rank, localRanks)
	return nil
}

// smallJob is the most ranks for which the safer ways of talking to Open MPI's daemons are cheap enough.
const smallJob = 256

// claimProgram reports whether no earlier process of this rank has had the number c.program.
//
// A key must be put only once, since other hosts may keep its first value. A script that runs one program after
// another has them share a rank, so the keys of earlier processes are skipped. Every rank skips the same number.
// A server that has taken a disconnection for a death (see share) no longer finds that rank's keys, but the name service does.
func (c *Client) claimProgram() bool {
	if c.daemon == NoDaemon || c.size > smallJob {
		return !hasOwn(c.key(0))
	}
	name := c.name(fmt.Sprint("farside-", c.program), c.rank)
	if earlier, _ := lookUp(name); earlier != "" {
		return false
	}
	_ = publish(name, terminator) // only a later program needs it
	return true
}

// name is a rank's key in the name service, which several jobs may share.
func (c *Client) name(key string, rank int) string {
	return fmt.Sprintf("%s-%s-%d", key, c.namespace, rank)
}

// JobName is the same on every rank, and tells this job from others.
func (c *Client) JobName() string { return c.namespace }

// Rank is this process's number, from 0.
func (c *Client) Rank() int { return c.rank }

// Size is the number of ranks in the job.
func (c *Client) Size() int { return c.size }

// Pick fills dst with the src of some ranks, or with nil of all. As a rule it is one put, one fence that brings
// every rank's data to every host, and a local get for each of those ranks.
// It connects again after Finalize, and cannot be interrupted.
func (c *Client) Pick(dst, src []byte, of []int) error {
	if err := c.connect(); err != nil {
		return err
	}
	key := c.key(c.round)
	c.round++
	// A string is the one type of any length that every version's store returns as it was given.
	read, err := c.share(key, encoding.EncodeToString(src)+terminator)
	if err != nil {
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
		text, err := read(rank)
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

// share offers this rank's text for a key, and returns the way to read another's.
//
// A fence depends on the server's count of its local ranks. In Open MPI's daemons the server acknowledges a finalize
// before it records it (OpenPMIx 4.2 and 5.0), so it may take the disconnection for a death, and lower that count for
// good. A fence of the whole job then ends too early, and once the count is 0 no fence on that host ever ends.
// This package's own finalize guards against that (shim.c), but an MPI's does not. So:
//
//   - After a connection that it knows of, a rank uses the launcher's name service, and no fence.
//   - One of an MPI's leaves no trace, so a small job's fence lists its ranks, which a low count does not disturb.
//     That costs too much in a large job, and Slurm 22.05 mishandles lists.
func (c *Client) share(key, text string) (read func(rank int) (string, error), err error) {
	if err := put(key, text); err != nil { // either way, since that is how a later program of a large job knows of this one
		return nil, err
	}
	if c.daemon != NoDaemon && c.reconnected {
		return func(rank int) (string, error) { return await(c.name(key, rank)) }, publish(c.name(key, c.rank), text)
	}
	listed := 0
	if c.daemon != NoDaemon && c.size <= smallJob {
		listed = c.size
	}
	return func(rank int) (string, error) { return get(rank, key) }, fence(listed)
}

// await polls, because the daemons drop a look-up that has waited for two seconds.
func await(name string) (string, error) {
	const longestPause = 200 * time.Millisecond
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		if text, err := lookUp(name); text != "" || err != nil {
			return text, err
		}
		time.Sleep(pause)
	}
}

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
	return finalize(c.daemon)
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
