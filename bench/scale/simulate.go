package main

import (
	"fmt"
	"log"
	"math/bits"

	"github.com/farside/farside/internal/testing/cluster"
)

// mostPerRank is how many bytes a rank may keep for each further rank of its job.
const mostPerRank = 64

// simulate prints the costs of jobs of 256, 1,024 and so on up to most ranks, and fails if they grow too fast.
func simulate(most, perHost int, plainPMI bool) {
	fmt.Println("| Ranks | Kept | For each further rank | Ever allocated | Launcher requests, most | Writes to start, most | Messages, most |")
	fmt.Println("|--:|--:|--:|--:|--:|--:|--:|")
	var last cluster.Costs
	for ranks := 256; ranks <= most; ranks *= 4 {
		c, err := cluster.Job{Ranks: ranks, PerHost: perHost, Windows: 10, PlainPMI: plainPMI}.Run()
		if err != nil {
			log.Fatal(err)
		}
		growth, further := "", float64(c.Kept-last.Kept)/float64(ranks-ranks/4)
		if last.Kept != 0 {
			growth = fmt.Sprintf("%.0f B", further)
		}
		fmt.Printf("| %d | %d KiB | %s | %d KiB | %d | %d | %d |\n", ranks, c.Kept>>10, growth, c.Allocated>>10, c.Requests, c.Writes, c.Messages)
		if last.Kept != 0 && further >= mostPerRank {
			log.Fatalf("a rank keeps %.0f bytes for each further rank, and may keep under %d", further, mostPerRank)
		}
		// Messages go between the leaders of collective areas, so theirs is the logarithm that counts there.
		steps := func(n int) int64 { return int64(bits.Len(uint(n - 1))) }
		now, before, inArea := steps(ranks), steps(ranks/4), steps(min(perHost, 64))
		if last.Kept != 0 && (c.Requests*before > last.Requests*now || c.Writes*before > last.Writes*now || c.Messages*(before-inArea) > last.Messages*(now-inArea)) {
			log.Fatal("requests or messages grow faster than the logarithm of the ranks")
		}
		last = c
	}
}
