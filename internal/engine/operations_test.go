package engine_test

import (
	"bytes"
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
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
)

func eachMemory(t *testing.T, n, size int, body func(j *job), opts ...launchtest.Option) {
	for name, kind := range map[string]memoryKind{"arena": inArena, "go": onGoHeap} {
		t.Run(name, func(t *testing.T) {
			paths.Each(t, n, func(t testing.TB, g launchtest.Group) {
				j := startJob(t, g, kind, size)
				body(j)
				j.must(j.Close())
			}, opts...)
		})
	}
}

// randomStep makes one operation on the next rank, and on the model of its memory.
func randomStep(j *job, random *rand.Rand, model []byte) {
	r, sum := j.next(), engine.Update{Op: apply.Sum, Type: apply.Uint32}
	n := 8 * (1 + random.IntN([]int{2, 40, 700, 12_000}[random.IntN(4)]))
	at := 8 * random.IntN((len(model)-2*n)/8)
	offset, span, src, got := int64(at), model[at:at+n], pattern(random.Int(), n), make([]byte, n)
	runs := []apply.Run{{Len: 8, Stride: 16, Count: int64(n / 8)}}
	backwards := []apply.Run{{Offset: int64(n - 4), Len: 4, Stride: -4, Count: int64(n / 4)}}
	want := slices.Clone(span)
	switch random.IntN(9) {
	case 0:
		j.must(j.h.Put(r, offset, src))
		copy(span, src)
		want = got
	case 1:
		j.must(j.h.StartPut(r, offset, src, nil))
		copy(span, src)
		want = got
	case 2:
		j.must(j.h.Get(r, offset, got))
	case 3:
		j.must(j.h.StartAccumulate(r, offset, sum, src, nil, nil))
		apply.Reduce(sum.Op, sum.Type, span, src)
		want = got
	case 4:
		j.must(j.h.StartAccumulate(r, offset, sum, src, got, nil))
		apply.Reduce(sum.Op, sum.Type, span, src)
	case 5:
		j.must(j.h.StartFetchAtomic(r, offset, add(5), got[:8], nil))
		apply.Slice[uint64](span)[0] += 5
		got, want = got[:8], want[:8]
	case 6:
		j.must(j.h.PutRuns(r, offset, runs, engine.Layout{Mem: src, Runs: backwards}))
		apply.CopyRuns(model, offset, runs, src, 0, backwards)
		want = got
	case 7:
		j.must(j.h.StartGetRuns(r, offset, runs, engine.Layout{Mem: got, Runs: backwards}, nil))
		apply.CopyRuns(want, 0, backwards, model, offset, runs)
	case 8:
		replace := engine.Update{Op: apply.Replace, Type: apply.Uint64}
		j.must(j.h.StartAccumulateRuns(r, offset, runs, replace,
			engine.Layout{Mem: src, Runs: backwards}, &engine.Layout{Mem: got, Runs: backwards}, nil))
		apply.CopyRuns(want, 0, backwards, model, offset, runs)
		apply.CopyRuns(model, offset, runs, src, 0, backwards)
	}
	j.must(j.h.FlushLocal(r.Rank))
	require.True(j, bytes.Equal(want, got), "%d bytes fetched at %d", n, at)
	j.must(j.h.Fence(r.Rank))
}

func TestRandomProgramsAgreeWithAModel(t *testing.T) {
	const size = 256 << 10
	eachMemory(t, 3, size, func(j *job) {
		random, model := rand.New(rand.NewPCG(1, uint64(j.me))), make([]byte, size)
		for range 120 {
			randomStep(j, random, model)
		}
		j.barrier()
		whole := make([]byte, size)
		j.must(j.h.Get(j.next(), 0, whole))
		assert.True(j, bytes.Equal(model, whole))
	})
}

func TestEveryRankFloodsEveryOther(t *testing.T) {
	const ranks, piece = 4, 24 << 10
	rounds := 100
	if testing.Short() {
		rounds = 20
	}
	eachMemory(t, ranks, (ranks+1)*piece+8, func(j *job) {
		copy(j.mem[ranks*piece:], pattern(j.me, piece))
		j.barrier()
		src, fetched := pattern(100+j.me, piece), make([]byte, ranks*rounds*piece)
		for round := range rounds {
			for rank := range ranks {
				j.must(j.h.StartGet(&j.remotes[rank], ranks*piece, fetched[(round*ranks+rank)*piece:][:piece], nil))
				if round%2 == 0 {
					j.must(j.h.StartPut(&j.remotes[rank], int64(j.me*piece), src, nil))
				}
				for range 50 {
					j.must(j.h.Atomic(&j.remotes[rank], (ranks+1)*piece, add(1)))
				}
			}
		}
		j.barrier()
		assert.EqualValues(j, ranks*rounds*50, j.word((ranks+1)*piece/8))
		for rank := range ranks {
			assert.True(j, bytes.Equal(pattern(100+rank, piece), j.mem[rank*piece:][:piece]))
			assert.True(j, bytes.Equal(pattern(rank, piece), fetched[((rounds-1)*ranks+rank)*piece:][:piece]))
		}
	})
}

func TestNeitherSideNeedsToCallTheLibrary(t *testing.T) {
	const size = 1 << 20
	eachMemory(t, 2, size+16, func(j *job) {
		flag := &apply.Slice[uint64](j.mem)[size/8]
		j.must(j.h.StartPut(j.next(), 0, pattern(j.me, size), nil))
		j.must(j.h.Fence(engine.AllRanks))
		j.must(j.h.Atomic(j.next(), size, add(1))) // small, so it is coalesced
		for atomic.LoadUint64(flag) == 0 {
			time.Sleep(100 * time.Microsecond)
		}
		assert.True(j, bytes.Equal(pattern(1-j.me, size), j.mem[:size]))
	})
}

func TestWaitersMakeProgressWithoutAnAgent(t *testing.T) {
	eachMemory(t, 3, 64, func(j *job) {
		for round := range uint64(20) {
			if j.me != 0 {
				j.awaitCount(round + 1)
			}
			j.must(j.h.Signal(j.next(), 0, add(1)))
			j.awaitCount(round + 1)
		}
	}, launchtest.Set("agent", "false"))
}

func TestAFlushCoversEveryGoroutine(t *testing.T) {
	goroutines := 10_000
	if sys.RaceEnabled || testing.Short() {
		goroutines = 500
	}
	eachMemory(t, 2, 8*goroutines, func(j *job) {
		var all sync.WaitGroup
		for i := range goroutines {
			all.Go(func() {
				word := uint64(i + 1)
				assert.NoError(j, j.h.Put(j.next(), int64(8*i), apply.BytesOf(&word)))
				if i%10 == 0 {
					assert.NoError(j, j.h.Flush(j.next().Rank))
					assert.NoError(j, j.h.Get(j.next(), int64(8*i), apply.BytesOf(&word)))
					assert.EqualValues(j, i+1, word)
				}
			})
		}
		all.Wait()
		j.barrier()
		for i, word := range apply.Slice[uint64](j.mem) {
			require.EqualValues(j, i+1, word)
		}
		assert.LessOrEqual(j, j.Workers(), 1+4)
	}, launchtest.Set("workers", "4"))
}

// Which endpoint is listed first, and which guesses that a flush will follow, keeps changing.
func TestFlushesOfOneRankAndOfAllLeaveNothing(t *testing.T) {
	paths.Each(t, 4, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 4)
		random, sent := rand.New(rand.NewPCG(uint64(j.me), 0)), make([]byte, j.Size())
		for range 200 {
			switch rank := random.IntN(j.Size()); random.IntN(5) {
			case 0:
				j.must(j.h.Flush(engine.AllRanks))
				if !j.Observed() { // or else no context is ever idle
					j.must(j.Wait(&engine.Wait{Unannounced: true}, j.h.Idle)) // a hint, cleared just after the last answer
				}
			case 1:
				j.must(j.h.Flush(rank))
				got := make([]byte, 1)
				j.must(j.h.Get(&j.remotes[rank], int64(j.me), got))
				require.Equal(t, sent[rank], got[0])
			default:
				sent[rank]++
				j.must(j.h.Fence(rank))
				j.must(j.h.Put(&j.remotes[rank], int64(j.me), sent[rank:][:1]))
			}
		}
		j.barrier()
		j.must(j.Close())
	})
}

func TestASignalVouchesForEveryGoroutinesPuts(t *testing.T) {
	const writers, piece, rounds = 4, 3 << 10, 30
	eachMemory(t, 2, 8+writers*piece, func(j *job) {
		for round := range rounds {
			if j.me == 1 {
				j.awaitCount(uint64(round + 1))
				require.True(j, bytes.Equal(pattern(round, writers*piece), j.mem[8:]), "round %d", round)
				j.must(j.h.Signal(j.next(), 0, add(1)))
				continue
			}
			var all sync.WaitGroup
			for i, src := range slices.Collect(slices.Chunk(pattern(round, writers*piece), piece)) {
				all.Go(func() { assert.NoError(j, j.h.Put(j.next(), int64(8+i*piece), src)) })
			}
			all.Wait()
			j.must(j.h.Signal(j.next(), 0, add(1)))
			j.awaitCount(uint64(round + 1))
		}
	})
}

func TestIdleWorkersAreReused(t *testing.T) {
	launchtest.InProcess(t, 1, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8)
		for range 100 {
			a, b := j.NewPrivateContext(), j.NewPrivateContext()
			j.must(a.Release())
			j.must(b.Release())
		}
		assert.Equal(t, 3, j.Workers())
	})
}

func TestCloseCompletesWhatIsPending(t *testing.T) {
	const size = 2 << 20
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, size)
		j.must(j.NewPrivateContext().StartPut(j.next(), 0, pattern(j.me, size), nil))
		j.must(j.Close())
		assert.True(t, bytes.Equal(pattern((j.me+2)%3, size), j.mem))
	})
}

func TestBlockingCallsTakeStackBuffers(t *testing.T) {
	eachMemory(t, 2, 40<<10, func(j *job) {
		var out, in [40 << 10]byte
		copy(out[:], pattern(j.me, len(out)))
		j.must(j.h.Put(j.next(), 0, out[:]))
		j.must(j.h.Flush(engine.AllRanks))
		j.must(j.h.Get(j.next(), 0, in[:]))
		assert.True(j, out == in)
		assert.True(j, sys.OnStack(out[:]) && sys.OnStack(in[:]), "a buffer escaped")
	})
}

func TestBadAddressesAreRefusedAtBothEnds(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 64)
		assert.ErrorIs(t, j.h.Put(j.next(), 60, make([]byte, 8)), engine.ErrRange)
		assert.ErrorIs(t, j.h.Get(j.next(), -1, make([]byte, 8)), engine.ErrRange)
		assert.ErrorIs(t, j.h.Atomic(j.next(), 4, add(1)), engine.ErrAlign)

		var tooLarge engine.Remote
		claimed := j.next().Descriptor
		claimed.Size = 1 << 20
		tooLarge.Init(j.Pool, j.next().Rank, claimed)
		assert.ErrorIs(t, j.h.Get(&tooLarge, 64, make([]byte, 8)), engine.ErrRange)
		other := j.NewContext()
		j.must(other.Put(&tooLarge, 0, pattern(1, 10_000)))
		assert.NoError(t, j.h.Flush(engine.AllRanks), "the refusal is another handle's")
		assert.ErrorIs(t, other.Flush(engine.AllRanks), engine.ErrRange)
		j.barrier()
		assert.Equal(t, make([]byte, 64), j.mem)

		j.region.Close()
		j.barrier()
		_, err := j.h.FetchAtomic(j.next(), 0, add(1))
		assert.ErrorIs(t, err, engine.ErrRange)
		j.must(j.Close())
	})
}
