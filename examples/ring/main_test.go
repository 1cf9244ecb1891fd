package main

import (
	"testing"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestRing(t *testing.T) {
	launchtest.InProcess(t, 4, func(t testing.TB, g launchtest.Group) {
		if err := shmem.Run(ring, wpool.WithGroup(g)); err != nil {
			t.Fatal(err)
		}
	})
}

// TestSum is the tutorial's test.
func TestSum(t *testing.T) {
	launchtest.Run(t, 4, func(t testing.TB, g launchtest.Group) {
		err := shmem.Run(func(world *shmem.Team) error {
			if sum := shmem.ReduceValue(world, 1, shmem.Sum); sum != 4 {
				t.Errorf("the sum is %d", sum)
			}
			return nil
		}, wpool.WithGroup(g))
		if err != nil {
			t.Fatal(err)
		}
	}, launchtest.Hosts(2))
}
