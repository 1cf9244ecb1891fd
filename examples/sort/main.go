// Sort sorts integers that are spread over the PEs, by sample sort.
//
//	farside run -n 4 ./examples/sort [-keys N] [-seed S]
//
// The PEs agree on a range of values for each, send every key to the PE whose range holds it,
// and sort what they receive. It prints the quartiles, which do not depend on the number of PEs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

const (
	samplesPerPE = 256
	maxKeysPerPE = 1 << 30
)

func main() {
	total := flag.Int("keys", 1<<22, "sort `N` keys in all")
	seed := flag.Uint64("seed", 1, "seed of the keys")
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if flag.NArg() > 0 || *total < 1 || *total/world.NPEs() > maxKeysPerPE {
			return fmt.Errorf("usage: sort [-keys N] [-seed S], with at least one key, and at most %d for each PE", maxKeysPerPE)
		}
		keys := generate(world, *total, *seed)
		sorted, err := sampleSort(world, keys)
		if err != nil {
			return err
		}
		if err := check(world, keys, sorted); err != nil {
			return err
		}
		report(world, sorted, *total)
		return nil
	})
}

// generate makes this PE's keys. Small ones are far more common, so equal ranges would be unfair.
func generate(world *shmem.Team, total int, seed uint64) []uint64 {
	keys := make([]uint64, 0, total/world.NPEs()+1)
	for i := world.MyPE(); i < total; i += world.NPEs() {
		random := rand.NewPCG(seed, uint64(i))
		keys = append(keys, random.Uint64()>>(random.Uint64()%32))
	}
	return keys
}

// sampleSort returns this PE's part of the sorted keys. Lower PEs have lower keys.
func sampleSort(world *shmem.Team, keys []uint64) ([]uint64, error) {
	samples := make([]uint64, world.NPEs()*samplesPerPE)
	samples = samples[:shmem.Collect(world, samples, keys[:min(len(keys), samplesPerPE)])]
	slices.Sort(samples)
	splitters := make([]uint64, world.NPEs()-1)
	for i := range splitters {
		splitters[i] = samples[(i+1)*len(samples)/world.NPEs()]
	}

	c, err := convey.New[uint64](world)
	if err != nil {
		return nil, err
	}
	mine := make([]uint64, 0, len(keys)+len(keys)/4)
	err = c.Exchange(context.Background(), func(s *convey.Sender[uint64]) error {
		for _, key := range keys {
			pe, _ := slices.BinarySearch(splitters, key)
			s.Send(pe, key)
		}
		return nil
	}, func(_ *convey.Sender[uint64], _ int, batch []uint64) error {
		mine = append(mine, batch...)
		return nil
	})
	slices.Sort(mine)
	return mine, errors.Join(err, c.Close())
}

// check confirms that the keys are in order within and across the PEs, and are the same keys.
func check(world *shmem.Team, before, after []uint64) error {
	var ends []uint64
	if len(after) > 0 {
		ends = []uint64{after[0], after[len(after)-1]}
	}
	allEnds := make([]uint64, 2*world.NPEs())
	allEnds = allEnds[:shmem.Collect(world, allEnds, ends)]
	if !slices.IsSorted(after) || !slices.IsSorted(allEnds) {
		return errors.New("check failed: the keys are out of order")
	}
	if shmem.ReduceValue(world, fingerprint(before)-fingerprint(after), shmem.Sum) != 0 {
		return errors.New("check failed: keys were lost, repeated or changed")
	}
	return nil
}

// fingerprint is a hash that ignores order, and adds up over the PEs.
func fingerprint(keys []uint64) (sum uint64) {
	for _, key := range keys {
		sum += rand.NewPCG(key, key).Uint64()
	}
	return sum
}

func report(world *shmem.Team, sorted []uint64, total int) {
	below := []int{0}
	shmem.ExScan(world, below, []int{len(sorted)}, shmem.Sum)
	quartiles := make([]uint64, 5)
	for q := range quartiles {
		if i := q*(total-1)/4 - below[0]; i >= 0 && i < len(sorted) {
			quartiles[q] = sorted[i]
		}
	}
	if shmem.Reduce(world, quartiles, quartiles, shmem.Sum); world.MyPE() == 0 {
		fmt.Printf("sorted %d keys, with quartiles %v\n", total, quartiles)
	}
}
