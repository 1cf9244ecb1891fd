// Package netcheck is farside check-network: a job that tries the way between each pair of its hosts.
//
// The lowest rank of each host speaks for it. In round r, hosts i and j are a pair if i+j is r, modulo their number.
// So every host is in exactly one pair at a time, and no measurement competes with another for a port. A host that is
// paired with itself tries its first two ranks. Results go to rank 0, which prints each round as it ends:
// if the job then fails, its output shows how far it got.
package netcheck

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
)

// ErrAlone is Run's error in a job that has nothing to try.
var ErrAlone = errors.New("check-network needs at least 2 ranks. Start it as you would a job: farside run --hosts a,b farside check-network")

// Run is collective. Rank 0 writes the report, and returns an error if any data arrived wrong.
func Run(world *shmem.Team, version string, w io.Writer) error {
	if world.NPEs() < 2 {
		return ErrAlone
	}
	pool := (*engine.Pool)(world.Pool())
	hosts := ranksByHost(world, pool)
	described, err := newCollector[host](world, "hosts")
	if err != nil {
		return err
	}
	measured, err := newCollector[link](world, "links")
	if err != nil {
		return err
	}
	p, err := newProbe(world)
	if err != nil {
		return err
	}
	for i, ranks := range hosts {
		if ranks[0] == world.MyPE() {
			described.send(describeHost(i, ranks, version, pool))
		}
	}
	out := report{w: w}
	all, err := described.collect()
	if err != nil {
		return err
	}
	if world.MyPE() == 0 {
		out.begin(all)
	}
	for round := range hosts {
		at := pairOf(hosts, round, world.MyPE())
		switch l := p.try(at); world.MyPE() {
		case at.Origin:
			l.Way = describeWay(pool, at.Target)
			measured.send(l)
		case at.Target:
			measured.send(link{Pair: at, Back: true, Way: describeWay(pool, at.Origin)})
		}
		links, err := measured.collect()
		if err != nil {
			return err
		}
		out.add(links)
	}
	if world.MyPE() != 0 {
		return nil
	}
	return out.end()
}

// ranksByHost lists the hosts in the order of their lowest ranks.
func ranksByHost(world *shmem.Team, pool *engine.Pool) (hosts [][]int) {
	ids := make([]uint64, world.NPEs())
	shmem.FCollect(world, ids, []uint64{pool.Host(pool.Rank())})
	index := map[uint64]int{}
	for rank, id := range ids {
		if _, known := index[id]; !known {
			index[id], hosts = len(hosts), append(hosts, nil)
		}
		hosts[index[id]] = append(hosts[index[id]], rank)
	}
	return hosts
}

// A pair is two ranks, and the numbers of their hosts. The origin makes every operation.
type pair struct{ From, To, Origin, Target int }

// idle is the pair of a rank that has no part in a round.
var idle = pair{Origin: -1, Target: -1}

func pairOf(hosts [][]int, round, rank int) pair {
	for i, ranks := range hosts {
		j := (round - i + len(hosts)) % len(hosts)
		p := pair{i, j, ranks[0], hosts[j][0]}
		if i == j && len(ranks) > 1 {
			p.Target = ranks[1]
		}
		if i <= j && p.Origin != p.Target && (p.Origin == rank || p.Target == rank) {
			return p
		}
	}
	return idle
}

// A collector brings values to rank 0.
type collector[T any] struct {
	world   *shmem.Team
	f       *rpc.Func[T, struct{}]
	arrived chan T
}

func newCollector[T any](world *shmem.Team, name string) (*collector[T], error) {
	f, err := rpc.New[T, struct{}](world, name)
	if err != nil {
		return nil, fmt.Errorf("check-network: %w", err)
	}
	c := &collector[T]{world: world, f: f}
	if world.MyPE() == 0 {
		c.arrived = make(chan T, world.NPEs())
	}
	f.Handle(func(_ context.Context, _ int, v T) (struct{}, error) {
		c.arrived <- v
		return struct{}{}, nil
	})
	return c, nil
}

// send is called at most once by each rank before each collect.
func (c *collector[T]) send(v T) { c.f.Send(0, v) }

// collect is collective, and returns the values on rank 0.
func (c *collector[T]) collect() (values []T, err error) {
	if err := rpc.Quiesce(context.Background(), c.world); err != nil {
		return nil, err
	}
	for len(c.arrived) > 0 {
		values = append(values, <-c.arrived)
	}
	return values, nil
}
