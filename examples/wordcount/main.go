// Wordcount counts words in a map that is spread over the PEs.
//
//	farside run -n 4 ./examples/wordcount [-top N] FILE...
//
// A word is a run of bytes between ASCII white space, of up to 60 MiB. A byte-order mark is no part of one, and
// UTF-16 behind such a mark is counted as UTF-8. A directory is walked. The output is "COUNT WORD" lines,
// by falling count and then by bytes. Every host must see the files under the same names.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

// combineLimit is how many different words a PE counts by itself before it merges them into the map.
// The map would combine them too, but a table that is made for short words and one goroutine does it faster.
const combineLimit = 100_000

func main() {
	top := flag.Int("top", 10, "print the `N` most frequent words; 0 prints all")
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if flag.NArg() == 0 || *top < 0 {
			return errors.New("usage: wordcount [-top N] FILE..., where N is 0 or more")
		}
		counts, err := pgas.NewMap[string](world, func(old, n int64) int64 { return old + n })
		if err != nil {
			return err
		}
		read, err := countWords(context.Background(), world, counts, flag.Args())
		if err != nil {
			return err
		}
		entries, counted := best(counts.Local(), *top)
		if lost := shmem.ReduceValue(world, read-counted, shmem.Sum); lost != 0 {
			return fmt.Errorf("check failed: %d more words were read than counted", lost)
		}
		return printTop(world, entries, *top)
	})
}

// countWords adds the words of the files to counts, and returns how many this PE has read.
func countWords(ctx context.Context, world *shmem.Team, counts *pgas.Map[string, int64], names []string) (read int64, err error) {
	seen := newTable()
	merge := func() {
		var words strings.Builder // which spares each word an allocation
		for word, n := range seen.all {
			words.Write(word)
			counts.Merge(words.String()[words.Len()-len(word):], n)
		}
		seen.reset()
	}
	var r reader
	count := func(p piece, _ func(piece)) error {
		return r.read(p, func(text []byte) error {
			if read += countText(seen, text); seen.used >= combineLimit {
				merge()
			}
			return nil
		})
	}

	// PE 0 cuts the files up, and the others steal pieces from it. It alone has its pipes.
	var pieces []piece
	if world.MyPE() == 0 {
		if pieces, err = cut(names, func(pipe piece) error { return count(pipe, nil) }); err != nil {
			return 0, err
		}
	}
	if err := pgas.RunTasks(ctx, world, pieces, count, pgas.Workers(1)); err != nil {
		return 0, err
	}
	merge()
	return read, counts.Sync(ctx)
}
