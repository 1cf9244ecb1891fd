package status

import (
	"slices"
	"strconv"
	"strings"
)

// Ranks names a set of ranks briefly: "rank 3", or "ranks 0-2,5".
func Ranks(ranks []int) string {
	ranks = slices.Compact(slices.Sorted(slices.Values(ranks)))
	var runs []string
	for i := 0; i < len(ranks); i++ {
		run := strconv.Itoa(ranks[i])
		first := i
		for i+1 < len(ranks) && ranks[i+1] == ranks[i]+1 {
			i++
		}
		if i > first {
			run += "-" + strconv.Itoa(ranks[i])
		}
		runs = append(runs, run)
	}
	return plural(len(ranks), "rank ", "ranks ") + strings.Join(runs, ",")
}

func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}
