package engine_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/launcher/launchtest"
)

// asleep waits until that many of the rank's goroutines sleep, and have waited long enough to be reported.
func (j *job) asleep(n int) {
	require.Eventually(j, func() bool {
		return len(j.Report().Waits) >= n && int(j.Space().Control().Sleeping.Load()) >= n
	}, time.Minute, time.Millisecond)
}

// Each sleeper is woken by the write to its own word, and no sooner. A sleeper also looks once a second,
// which the count allows for, so that it does not depend on the machine's speed.
func TestAWriteWakesOnlyItsOwnSleeper(t *testing.T) {
	const sleepers = 200
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8*(sleepers+1))
		words := apply.Slice[atomic.Uint64](j.mem)
		var looks, woken atomic.Int64
		var waking sync.WaitGroup
		for i := 1; j.me == 0 && i <= sleepers; i++ {
			waking.Go(func() {
				w := engine.Wait{OnlyMemory: true}
				w.Watch(j.mem[8*i:][:8])
				var lookedAt int64
				assert.NoError(t, j.Wait(&w, func() bool {
					if now := woken.Load(); now != lookedAt {
						lookedAt = now
						looks.Add(1)
					}
					return words[i].Load() != 0
				}))
				woken.Add(1)
				assert.NoError(t, j.h.Signal(j.next(), 0, add(1)))
			})
		}
		if j.me == 0 {
			j.asleep(sleepers)
		}
		j.barrier()
		before, began := looks.Load(), time.Now()
		for n, i := range rand.New(rand.NewPCG(1, 2)).Perm(sleepers) {
			if j.me == 1 {
				j.must(j.h.Signal(j.next(), int64(8*(i+1)), add(1)))
				j.awaitCount(uint64(n + 1))
			}
		}
		waking.Wait()
		// A look is counted once for each goroutine and write, however long that goroutine then spins.
		timers := 2 * sleepers * int64(1+time.Since(began)/time.Second)
		if table := j.Route(1 - j.me).Table; slices.ContainsFunc(table[:], func(a transport.Abilities) bool { return a.Has(transport.RMA) }) {
			// A device's writes wake nobody, so a sleeper looks after ever longer times, and then ten times a second.
			timers = sleepers * int64(32+10*time.Since(began)/time.Second)
		}
		assert.Less(t, looks.Load()-before, 4*sleepers+timers, "waking them all would make %d", sleepers*sleepers/2)
		j.barrier()
		j.must(j.Close())
	})
}

// Sleepers of every kind come and go, on words that share buckets. With no timer to speak of,
// a wake-up that is lost costs a second, so that a few of them run into the test's deadline.
func TestNoWakeUpIsLost(t *testing.T) {
	const players, rounds, apart = 12, 60, 32 << 10 / 4 // four players in a row share nothing, and every fourth a bucket
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, players*apart)
		var playing sync.WaitGroup
		for player := range players {
			playing.Go(func() {
				random, mine := rand.New(rand.NewPCG(uint64(player), uint64(j.me))), j.mem[player*apart:]
				ball := &apply.Slice[atomic.Uint64](mine[:8])[0]
				for round := range uint64(rounds) {
					if j.me == 0 {
						assert.NoError(t, j.h.Signal(j.next(), int64(player*apart), add(1)))
					}
					w := engine.Wait{OnlyMemory: random.IntN(4) != 0}
					w.Watch(mine[:[]int{8, 8, 100, 1000}[random.IntN(4)]])
					assert.NoError(t, j.Wait(&w, func() bool { return ball.Load() > round }))
					time.Sleep(time.Duration(random.IntN(800)) * time.Microsecond) // so that the other is caught at every stage of its wait
					if j.me == 1 {
						assert.NoError(t, j.h.Signal(j.next(), int64(player*apart), add(1)))
					}
				}
			})
		}
		playing.Wait()
		j.barrier()
		j.must(j.Close())
	}, launchtest.Timeout(30*time.Second))
}
