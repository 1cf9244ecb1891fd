package shmem_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
)

// An event is one finished call. It has no pointers, so that the PEs can collect their histories.
type event struct {
	Kind, Arg, Old, Result int64
	Call, Return           int64
}

// now reads a clock that all processes of the host share.
func now() int64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts)
	return ts.Nano()
}

type recorder func(e event, call func() int64) int64

// requireLinearizable runs client on two goroutines of each PE, and checks all that they recorded against step.
func requireLinearizable(t testing.TB, world *shmem.Team, client func(*rand.Rand, recorder), step func(state int64, e event) (ok bool, next int64)) {
	var histories [2][]event
	for g := range histories {
		world.Go(func() error {
			client(rand.New(rand.NewPCG(uint64(g), uint64(world.MyPE()))), func(e event, call func() int64) int64 {
				e.Call = now()
				e.Result = call()
				e.Return = now()
				histories[g] = append(histories[g], e)
				return e.Result
			})
			return nil
		})
	}
	require.NoError(t, world.Wait())
	mine := append(histories[0], histories[1]...) //nolint:gocritic // neither is used again
	all := make([]event, shmem.ReduceValue(world, len(mine), shmem.Sum))
	if shmem.Collect(world, all, mine); world.MyPE() != 0 {
		return
	}
	var operations []porcupine.Operation
	for _, e := range all {
		operations = append(operations, porcupine.Operation{Input: e, Call: e.Call, Return: e.Return})
	}
	require.True(t, porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, _ any) (bool, any) { return step(state.(int64), input.(event)) },
	}, operations))
}

func TestAtomicsAreLinearizable(t *testing.T) {
	const fetch, swap, add, xor, compareSwap = 0, 1, 2, 3, 4
	paths.Each(t, 4, asPE(func(t testing.TB, world *shmem.Team) {
		p, pe := word[int64](t, world), world.PE(0)
		requireLinearizable(t, world, func(rng *rand.Rand, record recorder) {
			var last int64
			for range rounds(60) {
				e := event{Kind: rng.Int64N(5), Arg: rng.Int64N(1 << 20), Old: last}
				last = record(e, [...]func() int64{
					fetch:       func() int64 { return shmem.AtomicFetch(pe, p) },
					swap:        func() int64 { return shmem.AtomicSwap(pe, p, e.Arg) },
					add:         func() int64 { return shmem.AtomicFetchAdd(pe, p, e.Arg) },
					xor:         func() int64 { return shmem.AtomicFetchXor(pe, p, e.Arg) },
					compareSwap: func() int64 { return shmem.AtomicCompareSwap(pe, p, e.Old, e.Arg) },
				}[e.Kind])
			}
		}, func(v int64, e event) (bool, int64) {
			next := [...]int64{fetch: v, swap: e.Arg, add: v + e.Arg, xor: v ^ e.Arg, compareSwap: choose(v == e.Old, e.Arg, v)}
			return e.Result == v, next[e.Kind]
		})
	}))
}

func TestLocksAreLinearizable(t *testing.T) {
	const acquire, release = 1, 0 // the state that each leaves
	paths.Each(t, 4, asPE(func(t testing.TB, world *shmem.Team) {
		lock := word[shmem.Lock](t, world)
		requireLinearizable(t, world, func(rng *rand.Rand, record recorder) {
			for range rounds(30) {
				attempt := [...]func() bool{
					func() bool { world.Lock(lock); return true },
					func() bool { return world.TryLock(lock) },
					func() bool {
						ctx, cancel := context.WithTimeout(t.Context(), time.Duration(rng.IntN(500))*time.Microsecond)
						defer cancel()
						return world.LockContext(ctx, lock) == nil
					},
				}[rng.IntN(3)]
				if record(event{Kind: acquire}, func() int64 { return choose[int64](attempt(), 1, 0) }) == 1 {
					runtime.Gosched()
					record(event{Kind: release}, func() int64 { world.Unlock(lock); return 1 })
				}
			}
		}, func(held int64, e event) (bool, int64) {
			if e.Result == 0 {
				return true, held // an attempt may also fail because of those who wait
			}
			return held != e.Kind, e.Kind
		})
	}))
}
