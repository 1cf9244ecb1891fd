// Gups measures random updates of a table that is spread over the PEs, in the manner of the HPC
// Challenge's RandomAccess: each update xors a random number into the word that it selects.
//
//	farside run -n 4 ./examples/gups [-log-size 20] [-updates 4]
//
// The updates are atomic, so unlike that benchmark it allows no errors at all.
package main

import (
	"errors"
	"flag"
	"fmt"
	"iter"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/farside/farside/shmem"
)

func main() {
	logSize := flag.Int("log-size", 20, "each PE holds 2^`N` words")
	perWord := flag.Int("updates", 4, "updates for each word of the table")
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if *logSize < 0 || *logSize > 40 || *perWord < 1 || *perWord > 1<<20 {
			return errors.New("gups: -log-size must be 0 to 40, and -updates 1 to 1048576")
		}
		words := 1 << *logSize
		updates := words * *perWord
		took, err := gups(world, words, updates)
		if n := world.NPEs(); err == nil && world.MyPE() == 0 {
			fmt.Printf("%d updates of %d words on %d PEs, verified\n", n*updates, n*words, n)
			fmt.Printf("%.3g GUP/s\n", float64(n*updates)/took.Seconds()/1e9)
		}
		return err
	})
}

// gups has each PE hold that many words and make that many updates, and returns the time they took.
func gups(world *shmem.Team, words, updates int) (time.Duration, error) {
	table, err := shmem.Alloc[uint64](world, words)
	if err != nil {
		return 0, err
	}
	for i := range table {
		table[i] = uint64(i)
	}
	world.Barrier()

	start := time.Now()
	for v := range stream(world.MyPE(), updates) {
		pe, i := place(v, world.NPEs(), words)
		shmem.AtomicXor(world.PE(pe), &table[i], v)
	}
	world.Barrier()
	took := time.Since(start)

	if wrong := shmem.ReduceValue(world, undo(world, table, updates), shmem.Sum); wrong != 0 {
		return 0, fmt.Errorf("gups: %d words are wrong", wrong)
	}
	return took, shmem.Free(world, table)
}

// undo repeats every PE's updates of the local words without communicating, which should restore
// them. It returns how many it did not.
func undo(world *shmem.Team, table []uint64, updates int) (wrong int) {
	me, n := world.MyPE(), world.NPEs()
	for origin := range n {
		for v := range stream(origin, updates) {
			if pe, i := place(v, n, len(table)); pe == me {
				table[i] ^= v
			}
		}
	}
	for i, word := range table {
		if word != uint64(i) {
			wrong++
		}
	}
	return wrong
}

// stream yields a PE's random numbers.
func stream(pe, n int) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		source := rand.NewPCG(uint64(pe), 0)
		for range n {
			if !yield(source.Uint64()) {
				return
			}
		}
	}
}

// place picks the PE by the high bits of v, and the word by the low ones. words is a power of two.
func place(v uint64, pes, words int) (pe, index int) {
	high, _ := bits.Mul64(v, uint64(pes))
	return int(high), int(v & uint64(words-1))
}
