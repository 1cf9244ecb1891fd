package shmem_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

// settled is long enough for a waiter to have gone to sleep.
const settled = 300 * time.Millisecond

// BenchmarkPutBesideASleeper puts to a PE on which a goroutine waits for another word, or on which none does.
func BenchmarkPutBesideASleeper(b *testing.B) {
	for _, sleepers := range []int{0, 1} {
		b.Run(fmt.Sprint("sleepers=", sleepers), func(b *testing.B) {
			finished := make(chan struct{})
			launchtest.InProcess(b, 2, asPE(func(t testing.TB, world *shmem.Team) {
				flag, data := word[int64](t, world), alloc[int64](t, world, 1024)
				if world.MyPE() == 1 {
					if sleepers > 0 {
						shmem.WaitUntil(world, flag, shmem.EQ, 1)
					}
					<-finished
					return
				}
				pe := world.PE(1)
				shmem.PutValue(pe, &data[0], 1)
				time.Sleep(settled)
				b.ResetTimer()
				for i := range b.N {
					shmem.PutValue(pe, &data[i&1023], 1)
				}
				b.StopTimer()
				shmem.AtomicSet(pe, flag, 1)
				close(finished)
			}))
		})
	}
}

// BenchmarkWakeUp wakes one of a PE's sleepers, each of which waits for a word of its own, and waits for its answer.
func BenchmarkWakeUp(b *testing.B) {
	for _, transports := range []string{"shm", "tcp"} {
		for _, sleepers := range []int{200, 3200} {
			b.Run(fmt.Sprintf("%s/sleepers=%d", transports, sleepers), func(b *testing.B) {
				launchtest.InProcess(b, 2, asPE(func(t testing.TB, world *shmem.Team) {
					wakeInTurn(b, world, alloc[int64](t, world, sleepers), word[int64](t, world))
				}), launchtest.Set("transports", transports))
			})
		}
	}
}

func wakeInTurn(b *testing.B, world *shmem.Team, words []int64, answers *int64) {
	const stop = 1 << 62
	if world.MyPE() == 0 {
		for i := range words {
			world.Go(func() error {
				for seen := int64(0); ; shmem.AtomicInc(world.PE(1), answers) {
					if seen = shmem.WaitUntil(world, &words[i], shmem.GT, seen); seen >= stop {
						return nil
					}
				}
			})
		}
		_ = world.Wait() // an error fails the job
		return
	}
	time.Sleep(3 * settled)
	b.ResetTimer()
	for i := range b.N {
		shmem.AtomicFetchAdd(world.PE(0), &words[i%len(words)], 1)
		shmem.WaitUntil(world, answers, shmem.GT, int64(i))
	}
	b.StopTimer()
	for i := range words {
		shmem.AtomicSet(world.PE(0), &words[i], stop)
	}
}
