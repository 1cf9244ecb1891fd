package launcher

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/node"
)

// Mapping is how ranks are dealt to hosts. With more ranks than slots, every host gets more in proportion.
type Mapping uint8

// The mappings.
const (
	MapBlock      Mapping = iota // fill each host with consecutive ranks
	MapRoundRobin                // one rank to each host that has a free slot, in turn
)

// Binding is the unit of hardware to which each rank is confined, within the launcher's own affinity mask.
// With more ranks than units, neighbouring ranks share one.
type Binding uint8

// The bindings.
const (
	BindNone   = Binding(node.Unbound)
	BindThread = Binding(node.Thread) // one hardware thread
	BindCore   = Binding(node.Core)
	BindSocket = Binding(node.Socket)
)

// Place returns the host of each rank, which is "localhost" if the job has no Hosts. It starts nothing and looks up no name.
func (j *Job) Place() ([]string, error) {
	_, hosts, err := j.place()
	return hosts, err
}

// place returns the program and the host of each rank.
func (j *Job) place() (programs []int, hosts []string, err error) {
	var list hostlist.List
	for _, h := range j.Hosts {
		if err := list.Add(hostlist.Host(h)); err != nil {
			return nil, nil, err
		}
	}
	if programs, err = j.deal(list.Slots()); err != nil {
		return nil, nil, err
	}
	if len(j.Hosts) == 0 {
		_ = list.Add(hostlist.Host{Name: "localhost", Slots: len(programs)}) // deal has checked the count
	}
	switch j.MapBy {
	case MapBlock:
		hosts, err = list.Block(len(programs))
	case MapRoundRobin:
		hosts, err = list.RoundRobin(len(programs))
	default:
		err = fmt.Errorf("unknown mapping %d", j.MapBy)
	}
	return programs, hosts, err
}

// deal returns the program of each rank.
func (j *Job) deal(slots int) ([]int, error) {
	if len(j.Programs) == 0 {
		return nil, errors.New("the job has no program")
	}
	size, fillers := 0, 0
	for _, p := range j.Programs {
		if p.Ranks < 0 || p.Ranks > MaxRanks-size {
			return nil, fmt.Errorf("%d ranks of %s: a job has from 1 to %d ranks", p.Ranks, p.Path, MaxRanks)
		}
		size += p.Ranks
		if p.Ranks == 0 {
			fillers++
		}
	}
	var programs []int
	for i, p := range j.Programs {
		n := p.Ranks
		if n == 0 {
			if n = slots - size; fillers > 1 || n <= 0 {
				return nil, fmt.Errorf("the number of ranks of %s is not given, and does not follow from the hosts' slots", p.Path)
			}
		}
		for range n {
			programs = append(programs, i)
		}
	}
	return programs, nil
}
