package node

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Binding is the unit of hardware that a rank is confined to.
type Binding uint8

// The bindings.
const (
	Unbound Binding = iota
	Thread
	Core
	Socket
)

// assign gives each of n ranks its CPUs, or returns nil if ranks are not bound.
func (b Binding) assign(n int) ([]unix.CPUSet, error) {
	if b == Unbound {
		return nil, nil
	}
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("reading the CPU affinity mask: %w", err)
	}
	return spread(b.units(allowed, "/sys/devices/system/cpu"), n), nil
}

// units groups the allowed CPUs. A CPU whose topology is hidden, as in some containers, is a unit of its own.
func (b Binding) units(allowed unix.CPUSet, sysfs string) []unix.CPUSet {
	siblings := map[Binding]string{Core: "thread_siblings_list", Socket: "core_siblings_list"}[b]
	var units []unix.CPUSet
	index := make(map[string]int)
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		left--
		name := fmt.Sprint("cpu", cpu)
		if list, err := os.ReadFile(fmt.Sprintf("%s/%s/topology/%s", sysfs, name, siblings)); err == nil {
			name = strings.TrimSpace(string(list))
		}
		if _, known := index[name]; !known {
			index[name] = len(units)
			units = append(units, unix.CPUSet{})
		}
		units[index[name]].Set(cpu)
	}
	return units
}

// spread gives each rank a unit of its own while there are enough. Otherwise neighbours share one.
func spread(units []unix.CPUSet, n int) []unix.CPUSet {
	sets := make([]unix.CPUSet, n)
	for i := range sets {
		sets[i] = units[i*len(units)/max(n, len(units))]
	}
	return sets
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
