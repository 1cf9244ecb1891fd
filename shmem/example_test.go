package shmem_test

import (
	"context"
	"fmt"
	"log"

	"github.com/farside/farside/shmem"
)

// These examples run as a job of one PE. Under farside run, each line comes once from every PE.

func Example() {
	err := shmem.Run(func(world *shmem.Team) error {
		cells, err := shmem.Alloc[int64](world, 1024)
		if err != nil {
			return err
		}
		next := world.PE((world.MyPE() + 1) % world.NPEs())
		shmem.Put(next, cells[1:], []int64{7, 8, 9})
		shmem.AtomicAdd(next, &cells[0], 1)
		world.Barrier()
		fmt.Println(cells[:4])
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 7 8 9]
}

// run keeps the other examples short.
func run(f func(world *shmem.Team) error) {
	if err := shmem.Run(f); err != nil {
		log.Fatal(err)
	}
}

func ExamplePutSignal() {
	type mailbox struct {
		Full uint64
		Text [5]byte
	}
	run(func(world *shmem.Team) error {
		box, err := shmem.New[mailbox](world)
		if err != nil {
			return err
		}
		next := world.PE((world.MyPE() + 1) % world.NPEs())
		shmem.PutSignal(next, box.Text[:], []byte("hello"), &box.Full, shmem.SignalSet(1))
		shmem.WaitUntil(world, &box.Full, shmem.EQ, 1)
		fmt.Printf("%s\n", box.Text)
		return nil
	})
	// Output: hello
}

func ExampleOp() {
	type best struct {
		Score float64
		PE    int
	}
	highest := func(acc, in []best) {
		for i := range in {
			if in[i].Score > acc[i].Score {
				acc[i] = in[i]
			}
		}
	}
	run(func(world *shmem.Team) error {
		mine := best{Score: 1 / float64(1+world.MyPE()), PE: world.MyPE()}
		fmt.Println(shmem.ReduceValue(world, mine, highest))
		return nil
	})
	// Output: {1 0}
}

func ExampleTeam_LockContext() {
	type account struct {
		Lock    shmem.Lock
		Balance int64
	}
	run(func(world *shmem.Team) error {
		a, err := shmem.New[account](world)
		if err != nil {
			return err
		}
		if err := world.LockContext(context.Background(), &a.Lock); err != nil {
			return err
		}
		bank := world.PE(0)
		shmem.PutValue(bank, &a.Balance, shmem.GetValue(bank, &a.Balance)+10)
		world.Unlock(&a.Lock)
		world.Barrier()
		fmt.Println(shmem.GetValue(bank, &a.Balance) / int64(world.NPEs()))
		return nil
	})
	// Output: 10
}

// Rounds need no barrier if they alternate between two destinations, each with its own counter.
func ExampleAllToAllCounter() {
	run(func(world *shmem.Team) error {
		n := world.NPEs()
		dst, err := shmem.Alloc[int](world, 2*n)
		if err != nil {
			return err
		}
		counters, err := shmem.Alloc[int64](world, 2)
		if err != nil {
			return err
		}
		src := make([]int, n)
		for round := range 3 {
			for pe := range src {
				src[pe] = 10 * round
			}
			half, counter := dst[round%2*n:][:n], &counters[round%2]
			shmem.AllToAllCounter(world, half, src, counter)
			shmem.WaitUntil(world, counter, shmem.GE, int64(n*(round/2+1)))
			fmt.Println(half[0])
		}
		return nil
	})
	// Output:
	// 0
	// 10
	// 20
}
