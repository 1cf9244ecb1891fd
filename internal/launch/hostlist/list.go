// Package hostlist reads the hosts of a job, as users and Slurm write them, and deals ranks to them.
package hostlist

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// MaxSlots bounds the slots of all hosts together.
const MaxSlots = 1 << 20

// Host is a name, as it was written, and its slots.
type Host struct {
	Name  string
	Slots int
}

// List is hosts in the order of their first mention. The zero value is empty.
type List struct {
	Hosts []Host
	index map[string]int
	slots int
}

// Add gives a host more slots.
func (l *List) Add(name string, slots int) error {
	if err := checkName(name); err != nil {
		return err
	}
	if slots < 1 {
		return fmt.Errorf("host %s has %d slots, and needs at least 1", name, slots)
	}
	if slots > MaxSlots-l.slots {
		return fmt.Errorf("host %s brings the slots over the limit of %d", name, MaxSlots)
	}
	if l.index == nil {
		l.index = make(map[string]int)
	}
	i, known := l.index[name]
	if !known {
		i, l.index[name] = len(l.Hosts), len(l.Hosts)
		l.Hosts = append(l.Hosts, Host{Name: name})
	}
	l.Hosts[i].Slots += slots
	l.slots += slots
	return nil
}

// checkName admits [USER@]NAME, where NAME may be an address. It refuses all that ssh or a shell could take for more.
func checkName(name string) error {
	const maxName = 300
	if name == "" {
		return errors.New("a host has no name")
	}
	plain := func(s string) bool {
		return s != "" && s[0] != '-' && !strings.ContainsFunc(s, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
		})
	}
	user, host, hasUser := strings.Cut(name, "@")
	if !hasUser {
		host = name
	}
	addr, err := netip.ParseAddr(host)
	isAddress := err == nil && (addr.Zone() == "" || plain(addr.Zone()))
	if len(name) > maxName || hasUser && !plain(user) || !plain(host) && !isAddress {
		return fmt.Errorf("%.80q is not a host name", name)
	}
	return nil
}

// Slots is the total of all hosts.
func (l *List) Slots() int { return l.slots }

// Block returns the host of each of n ranks, with consecutive ranks together.
func (l *List) Block(n int) []string {
	placed := make([]string, 0, n)
	rounds, rest := n/l.slots, n%l.slots
	for _, h := range l.Hosts {
		extra := min(rest, h.Slots)
		rest -= extra
		for range rounds*h.Slots + extra {
			placed = append(placed, h.Name)
		}
	}
	return placed
}

// RoundRobin returns the host of each of n ranks, taking in turn the hosts that have a free slot.
func (l *List) RoundRobin(n int) []string {
	placed := make([]string, 0, n)
	var free []Host
	for len(placed) < n {
		if len(free) == 0 {
			free = slices.Clone(l.Hosts)
		}
		for i := 0; i < len(free) && len(placed) < n; i++ {
			placed = append(placed, free[i].Name)
			free[i].Slots--
		}
		free = slices.DeleteFunc(free, func(h Host) bool { return h.Slots == 0 })
	}
	return placed
}
