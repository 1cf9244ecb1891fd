// Package hostlist reads the hosts of a job, as users and schedulers write them, and deals ranks to them.
package hostlist

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
)

// MaxSlots bounds the slots of all hosts together.
const MaxSlots = 1 << 20

// MaxName leaves room for a user and the longest name that DNS allows.
const MaxName = 300

// Host is a name, as it was written, and its slots.
type Host struct {
	Name     string
	Slots    int
	MaxSlots int // the most ranks that it may get, or 0 for no limit
}

// List is hosts in the order of their first mention. The zero value is empty.
type List struct {
	Hosts []Host
	index map[string]int
	slots int
}

// Add gives a host more slots.
func (l *List) Add(h Host) error {
	name, slots := h.Name, h.Slots
	if err := checkName(name); err != nil {
		return err
	}
	if slots < 1 {
		return fmt.Errorf("host %s has %d slots, and needs at least 1", name, slots)
	}
	if h.MaxSlots != 0 && (h.MaxSlots < slots || h.MaxSlots > MaxSlots) {
		return fmt.Errorf("host %s has %d slots but max_slots=%d", name, slots, h.MaxSlots)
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
	sum := &l.Hosts[i]
	if sum.MaxSlots != 0 || h.MaxSlots != 0 {
		sum.MaxSlots = max(sum.MaxSlots, sum.Slots) + max(h.MaxSlots, slots)
	}
	sum.Slots += slots
	l.slots += slots
	return nil
}

// checkName admits [USER@]NAME, where NAME may be an address. It refuses all that ssh or a shell could take for more.
func checkName(name string) error {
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
	if len(name) > MaxName || hasUser && !plain(user) || !plain(host) && !isAddress {
		return fmt.Errorf("%.80q is not a host name", name)
	}
	return nil
}

// Has reports whether a host is in the list.
func (l *List) Has(name string) bool {
	_, known := l.index[name]
	return known
}

// IsLocal reports a name that plainly means this host. It looks nothing up.
func IsLocal(name string) bool {
	self, _ := os.Hostname()
	return strings.EqualFold(name, "localhost") || strings.EqualFold(name, self) || name == "127.0.0.1" || name == "::1"
}

// Slots is the total of all hosts.
func (l *List) Slots() int { return l.slots }
