package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/launcher"
)

// mappingOptions are the flags that place and bind ranks. They depend on each other, so they act only when all are read.
type mappingOptions struct {
	mapBy    launcher.Mapping
	rankBy   *launcher.Mapping // nil numbers the ranks in the order in which they were placed
	perHost  int               // if not 0, replaces every host's slots
	bindTo   *launcher.Binding // nil follows from the rest
	affinity launcher.Affinity

	threadsAsCPUs, noOversubscribe, noLocal, ordered bool
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > launcher.MaxRanks {
		return 0, fmt.Errorf("want a number from 1 to %d", launcher.MaxRanks)
	}
	return n, nil
}

// parseMapBy reads "HOW:MODIFIER...", in which HOW may be missing, or be "ppr:N:UNIT".
func (m *mappingOptions) parseMapBy(text string) (err error) {
	parts := strings.Split(strings.ToLower(text), ":")
	how, modifiers := parts[0], parts[1:]
	switch unit, isUnit := units[how]; {
	case how == "" && len(modifiers) > 0:
	case how == "block" || how == "slot" || how == "core" || how == "hwthread":
		m.mapBy = launcher.MapBlock
	case how == "round-robin" || how == "node" || how == "cyclic":
		m.mapBy = launcher.MapRoundRobin
	case isUnit:
		m.affinity.Across = unit
	case how == "ppr" && len(modifiers) >= 2:
		err, modifiers = m.parsePerUnit(modifiers[0], modifiers[1]), modifiers[2:]
	case strings.HasPrefix(how, "pe-list="):
		modifiers = parts
	default:
		return errors.New("want one of block, round-robin, socket, numa, l3cache, ppr:N:node, ppr:N:socket")
	}
	for _, modifier := range modifiers {
		err = cmp.Or(err, m.parseModifiers(modifier))
	}
	return err
}

// parsePerUnit gives each unit that many ranks. Hosts are taken to have as many units as this one.
func (m *mappingOptions) parsePerUnit(count, name string) (err error) {
	unit, known := units[name]
	if !known && name != "node" {
		return fmt.Errorf("%q is no unit: want node, socket, numa, l3cache, core or hwthread", name)
	}
	m.affinity.Across = unit
	if m.affinity.Stride, err = parseCount(count); err != nil {
		return err
	}
	n, err := node.Binding(unit).Count()
	m.perHost = m.affinity.Stride * n
	return err
}

// parseModifiers reads one modifier or, as Open MPI 4 allows, several with commas.
func (m *mappingOptions) parseModifiers(text string) (err error) {
	if list, ok := strings.CutPrefix(text, "pe-list="); ok {
		return m.parseCPUs(list)
	}
	for modifier := range strings.SplitSeq(text, ",") {
		switch key, value, _ := strings.Cut(modifier, "="); key {
		case "pe":
			m.affinity.Width, err = parseCount(value)
		case "hwtcpus", "corecpus":
			m.threadsAsCPUs = key == "hwtcpus"
		case "oversubscribe", "nooversubscribe":
			m.noOversubscribe = key == "nooversubscribe"
		case "nolocal":
			m.noLocal = true
		case "span": // an even share for each host
			m.mapBy, m.rankBy = launcher.MapRoundRobin, cmp.Or(m.rankBy, new(launcher.MapBlock))
		default:
			if m.affinity.Width, err = parseCount(modifier); err != nil { // Hydra's core:2
				err = fmt.Errorf("unknown modifier %q: want PE=N, PE-LIST=CPUS, SPAN, HWTCPUS, NOLOCAL or [NO]OVERSUBSCRIBE", modifier)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseBindTo reads "UNIT:MODIFIER...".
func (m *mappingOptions) parseBindTo(text string) (err error) {
	name, modifiers, _ := strings.Cut(strings.ToLower(text), ":")
	unit, known := units[name]
	switch {
	case name == "rr" || name == "cpu-list":
		unit = launcher.BindThread
	case !known && name != "none":
		return errors.New("want one of none, hwthread, core, l1cache, l2cache, l3cache, numa, socket")
	}
	m.bindTo = &unit
	for modifier := range strings.FieldsFuncSeq(modifiers, func(r rune) bool { return r == ':' || r == ',' }) {
		if modifier == "overload-allowed" || modifier == "overload" || modifier == "if-supported" {
			continue // always so
		}
		if modifier == "ordered" {
			m.ordered = true
			continue
		}
		if m.affinity.Width, err = parseCount(modifier); err != nil {
			return fmt.Errorf("unknown modifier %q: want a number of units, overload-allowed or if-supported", modifier)
		}
	}
	return nil
}

func (m *mappingOptions) parseRankBy(text string) error {
	switch strings.ToLower(text) {
	case "slot", "fill", "core", "hwthread":
		m.rankBy = new(launcher.MapBlock)
	case "node":
		m.rankBy = new(launcher.MapRoundRobin)
	default:
		return errors.New("want slot, fill, core or node")
	}
	return nil
}

// parseCPUs reads "0-3,8".
func (m *mappingOptions) parseCPUs(list string) error {
	const maxCPU = 1023 // the last that an affinity mask holds
	var cpus []int
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		low, errLow := strconv.Atoi(from)
		high, errHigh := strconv.Atoi(to)
		if errLow != nil || errHigh != nil || low > high || high > maxCPU {
			return fmt.Errorf("want CPUs from 0 to %d, as in 0-3,8", maxCPU)
		}
		for cpu := low; cpu <= high; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	m.affinity.CPUs = cpus
	return nil
}

// apply changes a job that has its programs and hosts.
func (m *mappingOptions) apply(job *launcher.Job) (err error) {
	if m.ordered && !slices.IsSorted(m.affinity.CPUs) {
		return usageError{errors.New("ranks take CPUs in rising order, so a list that is to be ordered must rise")}
	}
	job.MapBy, job.Affinity, job.BindTo = m.mapBy, m.affinity, m.binding()
	if job.Hosts, err = m.slots(job.Hosts); err != nil {
		return err
	}
	size, ownHosts := 0, false
	for i := range job.Programs {
		p := &job.Programs[i]
		if p.Hosts, err = m.slots(p.Hosts); err != nil {
			return err
		}
		size, ownHosts = size+p.Ranks, ownHosts || len(p.Hosts) > 0
	}
	if len(job.Hosts) == 0 && !ownHosts {
		return m.fitThisHost(job, size)
	}
	if m.rankBy == nil || *m.rankBy == m.mapBy {
		return nil
	}
	if ownHosts {
		return errors.New("programs with hosts of their own are numbered as they are mapped: drop --rank-by or SPAN")
	}
	// Keep the number of ranks that each host got, and deal them again in the other order.
	placed, err := job.Place()
	job.Hosts, job.MapBy = nil, *m.rankBy
	for _, host := range placed {
		job.Hosts = append(job.Hosts, launcher.Host{Name: host, Slots: 1})
	}
	return err
}

// binding is the one that was asked for or, as in Open MPI, the one without which the mapping would mean nothing.
func (m *mappingOptions) binding() launcher.Binding {
	switch {
	case m.bindTo != nil:
		return *m.bindTo
	case m.affinity.Width > 0 && m.threadsAsCPUs:
		return launcher.BindThread
	case m.affinity.Width > 0:
		return launcher.BindCore
	}
	return m.affinity.Across
}

// slots applies the flags that change hosts' slots.
func (m *mappingOptions) slots(hosts []launcher.Host) ([]launcher.Host, error) {
	if m.noLocal && len(hosts) > 0 {
		if hosts = slices.DeleteFunc(hosts, func(h launcher.Host) bool { return hostlist.IsLocal(h.Name) }); len(hosts) == 0 {
			return nil, errOnlyThisHost
		}
	}
	for i := range hosts {
		h := &hosts[i]
		if m.perHost > 0 {
			h.Slots = min(m.perHost, cmp.Or(h.MaxSlots, m.perHost))
		}
		if m.noOversubscribe {
			h.MaxSlots = h.Slots
		}
	}
	return hosts, nil
}

var errOnlyThisHost = errors.New("no rank may run on this host, and the job has no other")

// fitThisHost is for a job with no hosts, which has a slot for each CPU.
func (m *mappingOptions) fitThisHost(job *launcher.Job, size int) error {
	cpus := cmp.Or(len(m.affinity.CPUs), runtime.GOMAXPROCS(0))
	if m.affinity.Width > 0 && len(m.affinity.CPUs) == 0 {
		count, err := node.Binding(job.BindTo).Count()
		if err != nil {
			return err
		}
		cpus = min(cpus, count)
	}
	slots := cmp.Or(m.perHost, max(cpus/max(m.affinity.Width, 1), 1))
	switch {
	case m.noLocal:
		return errOnlyThisHost
	case m.noOversubscribe && size > slots:
		return fmt.Errorf("%d ranks do not fit: this host has %d slots, and oversubscription was turned off", size, slots)
	case size == 0 && len(job.Programs) == 1:
		job.Programs[0].Ranks = slots
	}
	return nil
}
