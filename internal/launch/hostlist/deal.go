package hostlist

import (
	"fmt"
	"slices"
)

// Block returns the host of each of n ranks, with consecutive ranks together.
func (l *List) Block(n int) ([]string, error) {
	counts := make(map[string]int)
	err := l.deal(n, func(free []Host, left int) {
		for _, h := range free {
			take := min(h.Slots, left)
			counts[h.Name] += take
			left -= take
		}
	})
	placed := make([]string, 0, n)
	for _, h := range l.Hosts {
		for range counts[h.Name] {
			placed = append(placed, h.Name)
		}
	}
	return placed, err
}

// RoundRobin returns the host of each of n ranks, taking in turn the hosts that have a free slot.
func (l *List) RoundRobin(n int) ([]string, error) {
	placed := make([]string, 0, n)
	err := l.deal(n, func(free []Host, _ int) {
		for len(free) > 0 && len(placed) < n {
			for i := 0; i < len(free) && len(placed) < n; i++ {
				placed = append(placed, free[i].Name)
				free[i].Slots--
			}
			free = slices.DeleteFunc(free, func(h Host) bool { return h.Slots == 0 })
		}
	})
	return placed, err
}

// deal offers the hosts' slots, round after round, until n ranks have a place.
// Each round, fill must use all the slots that are free or as many as there are ranks left.
func (l *List) deal(n int, fill func(free []Host, left int)) error {
	open := slices.Clone(l.Hosts) // MaxSlots counts down here
	for left := n; left > 0; {
		if len(open) == 0 {
			return fmt.Errorf("%d ranks do not fit: the hosts' max_slots add up to %d", n, n-left)
		}
		fill(slices.Clone(open), left)
		still := open[:0]
		for _, h := range open {
			left -= h.Slots
			if h.MaxSlots != 0 {
				h.MaxSlots -= h.Slots
				h.Slots = min(h.Slots, h.MaxSlots)
			}
			if h.Slots > 0 {
				still = append(still, h)
			}
		}
		open = still
	}
	return nil
}
