package launcher

import (
	"errors"
	"fmt"
	"slices"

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
	BindNone    = Binding(node.Unbound)
	BindThread  = Binding(node.Thread) // one hardware thread
	BindCore    = Binding(node.Core)
	BindSocket  = Binding(node.Socket)
	BindNUMA    = Binding(node.NUMA)
	BindL1Cache = Binding(node.L1Cache) // the CPUs that share one
	BindL2Cache = Binding(node.L2Cache)
	BindL3Cache = Binding(node.L3Cache)
)

// Affinity says which of a host's units each rank is bound to, where a unit is what the job's BindTo names, such as a core.
// With the zero value, a host's ranks get one unit each, in order.
type Affinity struct {
	// CPUs, if not empty, are the only ones that ranks use on each host, by the kernel's numbers.
	CPUs []int
	// Width, if not zero, is how many units each rank gets.
	Width int
	// Across, unless it is BindNone, deals a host's ranks to these larger units in turn, and binds them within those.
	// With BindCore and an Across of BindSocket, a host's first two ranks get a core each, on different sockets.
	Across Binding
	// Stride, if not zero, is how many consecutive ranks go to one of those larger units at each turn.
	Stride int
}

// Place returns the host of each rank, which is "localhost" if the job has no Hosts. It starts nothing and looks up no name.
func (j *Job) Place() ([]string, error) {
	_, hosts, err := j.place()
	return hosts, err
}

// place returns the program and the host of each rank. Programs with hosts of their own are placed first,
// and the others then share what those have left of the job's.
func (j *Job) place() (programs []int, hosts []string, err error) {
	if len(j.Programs) == 0 {
		return nil, nil, errors.New("the job has no program")
	}
	own, taken, size := make([][]string, len(j.Programs)), make(map[string]int), 0
	for i, p := range j.Programs {
		if p.Ranks < 0 || p.Ranks > MaxRanks-size {
			return nil, nil, errTooMany(p)
		}
		if len(p.Hosts) > 0 {
			if own[i], err = j.deal(p.Hosts, p.Ranks); err != nil {
				return nil, nil, err
			}
		}
		for _, host := range own[i] {
			taken[host]++
		}
		size += max(p.Ranks, len(own[i]))
	}
	counts, shared, err := j.placeShared(taken)
	if err != nil {
		return nil, nil, err
	}
	for i, p := range j.Programs {
		hosts, shared = slices.Concat(hosts, own[i], shared[:counts[i]]), shared[counts[i]:]
		if len(hosts) > MaxRanks {
			return nil, nil, errTooMany(p)
		}
		programs = append(programs, slices.Repeat([]int{i}, len(hosts)-len(programs))...)
	}
	return programs, hosts, nil
}

func errTooMany(p Program) error {
	return fmt.Errorf("%d ranks of %s: a job has from 1 to %d ranks", p.Ranks, p.Path, MaxRanks)
}

// placeShared places the programs that have no hosts of their own. It returns how many ranks each has, and their hosts.
func (j *Job) placeShared(taken map[string]int) (counts []int, hosts []string, err error) {
	all, err := listOf(j.Hosts)
	if err != nil {
		return nil, nil, err
	}
	var free []Host
	slots := 0
	for _, h := range all.Hosts {
		if h.Slots -= taken[h.Name]; h.Slots > 0 {
			free, slots = append(free, Host(h)), slots+h.Slots
		}
	}
	counts, size := make([]int, len(j.Programs)), 0
	for i, p := range j.Programs {
		if len(p.Hosts) == 0 {
			counts[i], size = p.Ranks, size+p.Ranks
		}
	}
	for i, p := range j.Programs {
		if p.Ranks > 0 || len(p.Hosts) > 0 {
			continue
		}
		if size >= slots {
			return nil, nil, fmt.Errorf("the number of ranks of %s is not given, and does not follow from the hosts' slots", p.Path)
		}
		counts[i], size = slots-size, slots
	}
	switch {
	case size == 0:
		return counts, nil, nil
	case len(j.Hosts) == 0:
		free = []Host{{Name: "localhost", Slots: size}}
	case size > slots:
		free = j.Hosts
	}
	hosts, err = j.deal(free, size)
	return counts, hosts, err
}

// deal returns the host of each of n ranks or, if n is zero, of one for each slot.
func (j *Job) deal(hosts []Host, n int) ([]string, error) {
	list, err := listOf(hosts)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		n = list.Slots()
	}
	switch j.MapBy {
	case MapBlock:
		return list.Block(n)
	case MapRoundRobin:
		return list.RoundRobin(n)
	}
	return nil, fmt.Errorf("unknown mapping %d", j.MapBy)
}

func listOf(hosts []Host) (list hostlist.List, err error) {
	for _, h := range hosts {
		if err := list.Add(hostlist.Host(h)); err != nil {
			return list, err
		}
	}
	return list, nil
}
