package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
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

// best returns the first n of a table's entries in the output's order, or all of them if n is 0.
func best(t *table, n int) []entry {
	if n == 0 || n > t.used {
		n = t.used
	}
	var entries []entry
	var last entry // nothing after it can be among the best
	for word, count := range t.all {
		if count < last.count || count == last.count && string(word) > last.word {
			continue
		}
		if entries = append(entries, entry{count, string(word)}); len(entries) > 2*n {
			slices.SortFunc(entries, byRank)
			entries, last = entries[:n], entries[n-1]
		}
	}
	slices.SortFunc(entries, byRank)
	return entries[:n]
}

// printTop sends each PE's best words to PE 0, where they arrive in order, and merges them there.
func printTop(world *shmem.Team, c *convey.Conveyor[[]byte], owned *table, n int) error {
	lists := make([][]entry, world.NPEs())
	err := c.Exchange(context.Background(), func(s *sender) error {
		var message []byte
		for _, e := range best(owned, n) {
			message = appendEntry(message[:0], []byte(e.word), e.count)
			s.Send(0, message)
		}
		return nil
	}, func(_ *sender, from int, batch [][]byte) error {
		for _, message := range batch {
			word, count := parseEntry(message)
			lists[from] = append(lists[from], entry{count, string(word)})
		}
		return nil
	})
	if err != nil {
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
