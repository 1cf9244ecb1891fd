// Primes counts the primes below 100,000 by their last digit. It is the tutorial's program.
//
//	farside run -n 4 ./examples/primes
package main

import (
	"context"
	"fmt"
	"math/big"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

func main() { shmem.Main(primes) }

func primes(world *shmem.Team) error {
	ctx := context.Background()
	counts, err := pgas.NewMap[int](world, func(old, n int) int { return old + n })
	if err != nil {
		return err
	}
	for hundred := range pgas.Share(world, 1000) { // each goes to whichever PE is free
		for n := 100 * hundred; n < 100*(hundred+1); n++ {
			if big.NewInt(int64(n)).ProbablyPrime(0) { // which is exact for numbers of this size
				counts.Merge(n%10, 1)
			}
		}
	}
	if err := counts.Sync(ctx); err != nil { // every PE's merges are in
		return err
	}
	if world.MyPE() == 0 {
		found, _, err := counts.GetMany(ctx, []int{1, 3, 7, 9})
		if err != nil {
			return err
		}
		fmt.Println(found)
	}
	return counts.Close()
}
