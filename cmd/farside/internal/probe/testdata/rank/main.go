// Rank is a job of one rank. For each line of its input it opens and closes memory of both kinds, and waits once.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func main() {
	shmem.Main(func(world *shmem.Team) error {
		pool, err := wpool.Open()
		if err != nil {
			return err
		}
		fmt.Println("ready")
		for in := bufio.NewScanner(os.Stdin); err == nil && in.Scan(); {
			err = round(world, pool)
			fmt.Println("done")
		}
		return errors.Join(err, pool.Close())
	})
}

func round(world *shmem.Team, pool *wpool.Pool) error {
	block, err := shmem.Alloc[byte](world, 1<<20)
	if err != nil {
		return err
	}
	region, err := pool.Expose(make([]byte, 2<<20))
	if err != nil {
		return err
	}
	region.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	_ = world.WaitFunc(ctx, func() bool { return false })
	return shmem.Free(world, block)
}
