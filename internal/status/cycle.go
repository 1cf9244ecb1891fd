package status

import (
	"fmt"
	"slices"
	"strings"
)

// findCycle returns ranks of which each awaits the next and the last awaits the first, or nil.
func findCycle(awaits [][]int) []int {
	var path []int
	seen := make([]bool, len(awaits))
	onPath := make([]bool, len(awaits))
	var visit func(rank int) []int
	visit = func(rank int) []int {
		switch {
		case rank < 0 || rank >= len(awaits):
			return nil
		case onPath[rank]:
			return path[slices.Index(path, rank):]
		case seen[rank]:
			return nil
		}
		seen[rank], onPath[rank] = true, true
		path = append(path, rank)
		for _, next := range awaits[rank] {
			if cycle := visit(next); cycle != nil {
				return cycle
			}
		}
		onPath[rank] = false
		path = path[:len(path)-1]
		return nil
	}
	for rank := range awaits {
		if cycle := visit(rank); cycle != nil {
			return cycle
		}
	}
	return nil
}

func describeCycle(cycle []int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "likely deadlock: rank %d waits for ", cycle[0])
	for _, rank := range cycle[1:] {
		fmt.Fprintf(&b, "rank %d, which waits for ", rank)
	}
	fmt.Fprintf(&b, "rank %d", cycle[0])
	return b.String()
}
