package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Binding is a unit of hardware.
type Binding uint8

// The units.
const (
	Unbound Binding = iota
	Thread
	Core
	Socket
	NUMA
	L1Cache
	L2Cache
	L3Cache
)

func (b Binding) String() string {
	return [...]string{"host", "hardware thread", "core", "socket", "NUMA node", "L1 cache", "L2 cache", "L3 cache"}[b]
}

// Affinity says which CPUs each rank of a host gets. The zero value leaves them all to every rank.
type Affinity struct {
	CPUs  []int   // if not empty, the only ones to use
	Unit  Binding // that a rank is confined to
	Width int     // units for each rank, if more than one
	// Unless Across is Unbound, ranks are dealt to those units in turn, Stride at a time, and bound within them.
	Across Binding
	Stride int
}

// topology is the directory in which the kernel describes the CPUs.
type topology string

const thisHost topology = "/sys/devices/system/cpu"

func allowedCPUs() (allowed unix.CPUSet, err error) {
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return allowed, fmt.Errorf("reading the CPU affinity mask: %w", err)
	}
	return allowed, nil
}

// Count is how many such units this process may run on.
func (b Binding) Count() (int, error) {
	allowed, err := allowedCPUs()
	return len(thisHost.units(b, allowed)), err
}

// assign gives each of n ranks its CPUs, or returns nil if ranks are not bound.
func (a Affinity) assign(n int, allowed unix.CPUSet, t topology) ([]unix.CPUSet, error) {
	if a.Unit == Unbound && len(a.CPUs) == 0 {
		return nil, nil
	}
	if len(a.CPUs) > 0 {
		var chosen unix.CPUSet
		for _, cpu := range a.CPUs {
			if !allowed.IsSet(cpu) {
				return nil, fmt.Errorf("CPU %d is not among those that the job may use here, %s", cpu, formatCPUs(allowed))
			}
			chosen.Set(cpu)
		}
		allowed = chosen
	}
	width, stride := max(a.Width, 1), max(a.Stride, 1)
	all, domains := t.units(a.Unit, allowed), t.units(a.Across, allowed)
	dealt := make([][]int, len(domains))
	for rank := range n {
		d := rank / stride % len(domains)
		dealt[d] = append(dealt[d], rank)
	}
	sets := make([]unix.CPUSet, n)
	for d, ranks := range dealt {
		units := slices.DeleteFunc(slices.Clone(all), func(unit unix.CPUSet) bool { return !overlap(unit, domains[d]) })
		places := len(units) / width
		if places == 0 && len(ranks) > 0 {
			return nil, fmt.Errorf("each rank is to get %d %vs, and the job may use %d in this %v", width, a.Unit, len(units), a.Across)
		}
		for i, rank := range ranks {
			// Each rank has a place of its own while there are enough. Otherwise neighbours share one.
			for _, unit := range units[i*places/max(len(ranks), places)*width:][:width] {
				for word := range unit {
					sets[rank][word] |= unit[word]
				}
			}
		}
	}
	return sets, nil
}

func overlap(a, b unix.CPUSet) bool {
	for word := range a {
		if a[word]&b[word] != 0 {
			return true
		}
	}
	return false
}

func members(set unix.CPUSet) (cpus []int) {
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// formatCPUs writes a set as the kernel does: "0-3,8".
func formatCPUs(set unix.CPUSet) string {
	var runs []string
	for cpus := members(set); len(cpus) > 0; {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		run := strconv.Itoa(cpus[0])
		if n > 1 {
			run += "-" + strconv.Itoa(cpus[n-1])
		}
		runs, cpus = append(runs, run), cpus[n:]
	}
	return strings.Join(runs, ",")
}

// units groups the allowed CPUs.
func (t topology) units(b Binding, allowed unix.CPUSet) []unix.CPUSet {
	var units []unix.CPUSet
	index := make(map[string]int)
	for _, cpu := range members(allowed) {
		name := t.unitOf(b, cpu)
		if _, known := index[name]; !known {
			index[name] = len(units)
			units = append(units, unix.CPUSet{})
		}
		units[index[name]].Set(cpu)
	}
	return units
}

// unitOf returns a name that just the CPUs of one unit have in common.
// A CPU whose topology is hidden, as in some containers, is a unit of its own.
func (t topology) unitOf(b Binding, cpu int) string {
	dir := fmt.Sprintf("%s/cpu%d", t, cpu)
	read := func(file string) string {
		text, _ := os.ReadFile(file)
		return strings.TrimSpace(string(text))
	}
	siblings := ""
	switch b {
	case Unbound:
		return ""
	case Thread:
	case Core:
		siblings = read(dir + "/topology/thread_siblings_list")
	case Socket:
		siblings = read(dir + "/topology/core_siblings_list")
	case NUMA:
		nodes, _ := filepath.Glob(dir + "/node[0-9]*")
		return filepath.Base(strings.Join(nodes, "")) // a kernel without NUMA has none, and all is one node
	case L1Cache, L2Cache, L3Cache:
		caches, _ := filepath.Glob(dir + "/cache/index*")
		for _, cache := range caches {
			if read(cache+"/level") == strconv.Itoa(int(b-L1Cache)+1) && read(cache+"/type") != "Instruction" {
				siblings = read(cache + "/shared_cpu_list")
			}
		}
	}
	if siblings == "" {
		return dir
	}
	return siblings
}

// bindThread confines the calling thread, which must be locked, until restore is called.
func bindThread(cpus *unix.CPUSet) (restore func(), err error) {
	var before unix.CPUSet
	if err = unix.SchedGetaffinity(0, &before); err == nil {
		err = unix.SchedSetaffinity(0, cpus)
	}
	if err != nil {
		return nil, fmt.Errorf("binding to CPUs: %w", err)
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, nil
}
