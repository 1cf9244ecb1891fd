package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
)

type entry struct {
	count int64
	word  string
}

func byRank(a, b entry) int {
	if a.count != b.count {
		return cmp.Compare(b.count, a.count)
	}
	return strings.Compare(a.word, b.word)
}

// best returns the first n entries in the output's order, or all of them if n is 0, and the sum of all counts.
func best(counts iter.Seq2[string, int64], n int) (entries []entry, total int64) {
	if n == 0 {
		n = math.MaxInt
	}
	var last entry // nothing after it can be among the best
	for word, count := range counts {
		if total += count; count < last.count || count == last.count && word > last.word {
			continue
		}
		if entries = append(entries, entry{count, word}); len(entries)/2 > n {
			slices.SortFunc(entries, byRank)
			entries, last = entries[:n], entries[n-1]
		}
	}
	slices.SortFunc(entries, byRank)
	return entries[:min(n, len(entries))], total
}

// printTop sends each PE's best words to PE 0, where they arrive in order, and merges them there.
func printTop(world *shmem.Team, mine []entry, n int) error {
	report, err := rpc.New[entry, struct{}](world, "report", rpc.Serial())
	if err != nil {
		return err
	}
	lists := make([][]entry, world.NPEs())
	report.Handle(func(_ context.Context, from int, e entry) (struct{}, error) {
		lists[from] = append(lists[from], e)
		return struct{}{}, nil
	})
	if world.MyPE() == 0 {
		lists[0], mine = mine, nil
	}
	for _, e := range mine {
		report.Send(0, e)
	}
	if err := report.Close(); err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	for printed := 0; n == 0 || printed < n; printed++ {
		first := -1
		for pe, list := range lists {
			if len(list) > 0 && (first < 0 || byRank(list[0], lists[first][0]) < 0) {
				first = pe
			}
		}
		if first < 0 {
			break
		}
		if _, err := fmt.Fprintf(out, "%d %s\n", lists[first][0].count, lists[first][0].word); err != nil {
			return err
		}
		lists[first] = lists[first][1:]
	}
	return out.Flush()
}
