package pgas_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
	"github.com/farside/farside/wpool"
)

// A mapCase makes keys and values from numbers. Its merge does not commute, so a wrong order shows.
type mapCase[K comparable, V any] struct {
	keys, steps int
	key         func(i int) K
	value       func(i int) V
	merge       func(old, v V) V
}

// check draws the same program on every PE, and runs all of it on a Go map. In each round a key has one writer,
// which makes those writes on the real map, and reads them back in between.
func (c mapCase[K, V]) check(t testing.TB, world *shmem.Team, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 17))
	m, model := openMap[K](t, world, c.merge), map[K]V{}
	for round := range 4 {
		deletes := []int{5, 20, 90, 5}[round] // in a hundred: the tables grow, shrink and grow
		for range c.steps {
			i := random.IntN(c.keys)
			if random.IntN(3) == 0 {
				i %= 8 // a hot key
			}
			k, n, mine := c.key(i), random.IntN(1000), (i+round)%world.NPEs() == world.MyPE()
			old, present := model[k]
			switch action := random.IntN(100); {
			case random.IntN(c.steps) < 12:
				if mine {
					got, ok, err := m.Get(background, k)
					require.NoError(t, err)
					require.Equal(t, present, ok, "key %v", k)
					require.Equal(t, old, got, "key %v", k)
				}
			case action < deletes:
				if delete(model, k); mine {
					m.Delete(k)
				}
			case action%4 == 0:
				if model[k] = c.value(n); mine {
					m.Set(k, c.value(n))
				}
			default:
				if model[k] = c.value(n); present && c.merge != nil {
					model[k] = c.merge(old, c.value(n))
				}
				if mine {
					m.Merge(k, c.value(n))
				}
			}
		}
		require.NoError(t, m.Sync(background))
		keys := make([]K, c.keys)
		for i := range keys {
			keys[i] = c.key(random.IntN(c.keys))
		}
		values, found, err := m.GetMany(background, keys)
		require.NoError(t, err)
		for i, k := range keys {
			if want, ok := model[k]; ok != found[i] || !assert.ObjectsAreEqual(want, values[i]) {
				t.Fatalf("round %d: key %v has %v (%t), and should have %v (%t)", round, k, values[i], found[i], want, ok)
			}
		}
		requireHolds(t, world, m, model)
	}
	require.NoError(t, m.Close())
}

// An affine is the function x -> a*x + b. Composing them is associative.
type affine struct{ a, b uint32 }

func compose(f, g affine) affine { return affine{g.a * f.a, g.a*f.b + g.b} }

type place struct {
	floor int8
	name  string
	x     float64
}

func TestMapMatchesASerialModel(t *testing.T) {
	affineOf := func(i int) affine { return affine{uint32(2*i + 1), uint32(i)} }
	word := func(i int) string { return strings.Repeat(fmt.Sprint(i, "/"), min(i, 1+i%7)) }
	steps := 20_000
	if testing.Short() {
		steps = 2000
	}
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		mapCase[uint64, affine]{steps / 3, steps, func(i int) uint64 { return uint64(i) << 32 }, affineOf, compose}.check(t, world, 1)
		mapCase[string, affine]{500, 1500, word, affineOf, nil}.check(t, world, 2)
		mapCase[place, []int]{
			200, 1000, func(i int) place { return place{int8(i), fmt.Sprint(i / 3), float64(i % 2)} },
			func(i int) []int { return []int{i} }, func(old, v []int) []int { return append(old, v...) },
		}.check(t, world, 3)
		mapCase[int16, map[int]int]{
			30, 40, func(i int) int16 { return int16(i) }, func(i int) map[int]int { return map[int]int{i % 3: i} },
			func(old, v map[int]int) map[int]int { maps.Copy(old, v); return old },
		}.check(t, world, 4)
	})
}

func TestGoroutinesOfAllPEsMergeIntoTheSameKeys(t *testing.T) {
	const keys, goroutines = 7000, 3
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		m := openMap[int](t, world, plus)
		var writers sync.WaitGroup
		for range goroutines {
			writers.Go(func() {
				for k := range keys {
					m.Merge(k, int64(k))
					m.Merge(-1, 1)
				}
			})
		}
		writers.Wait()
		require.NoError(t, m.Sync(background))
		want := map[int]int64{-1: 3 * goroutines * keys}
		for k := range keys {
			want[k] = 3 * goroutines * int64(k)
		}
		requireHolds(t, world, m, want)
		require.NoError(t, m.Close())
	})
}

func TestAHotKeyIsCombinedAtTheSender(t *testing.T) {
	const merges = 100_000
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		var calls atomic.Int64
		m := openMap[string](t, world, func(old, v int64) int64 { calls.Add(1); return old + v })
		for i := 0; i < merges && world.MyPE() == 0; i++ {
			m.Merge("a", 1)
			m.Merge("b", 1)
			m.Merge("c", 1)
			m.Merge("d", 1)
		}
		require.NoError(t, m.Sync(background))
		if world.MyPE() == 1 {
			require.NotEmpty(t, maps.Collect(m.Local()))
			require.Less(t, calls.Load(), int64(merges/10))
		}
		requireHolds(t, world, m, map[string]int64{"a": merges, "b": merges, "c": merges, "d": merges})
		require.NoError(t, m.Close())
	})
}

func TestCombiningResumesAfterKeysThatNeverRepeat(t *testing.T) {
	const distinct, merges = 20_000, 1_000_000
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		var calls atomic.Int64
		m := openMap[int](t, world, func(old, v int64) int64 { calls.Add(1); return old + v })
		want := map[int]int64{}
		for i := range distinct + merges {
			k := min(i, distinct+i%8)
			if want[k]++; world.MyPE() == 0 {
				m.Merge(k, 1)
			}
		}
		require.NoError(t, m.Sync(background))
		if world.MyPE() == 1 {
			require.Less(t, calls.Load(), int64(merges/10))
		}
		requireHolds(t, world, m, want)
		require.NoError(t, m.Close())
	})
}

func TestAWriteArrivesWithoutASync(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		m := openMap[int, int](t, world, nil)
		for k := range 20 {
			if world.MyPE() == 0 {
				m.Set(k, 1)
				continue
			}
			require.Eventually(t, func() bool {
				_, ok, err := m.Get(background, k)
				return assert.NoError(t, err) && ok
			}, time.Minute, time.Millisecond)
		}
		world.Barrier()
		require.NoError(t, m.Close())
	})
}

func TestALoopOverLocalMayUseTheMap(t *testing.T) {
	teams.InProcess(t, 1, func(t testing.TB, world *shmem.Team) {
		m := openMap[int](t, world, func(old, v []int) []int { old[0] += v[0]; return old })
		buffer, want := []int{0}, map[int][]int{}
		for k := range 100 {
			buffer[0] = k
			m.Set(k, buffer)
			want[k], want[k+1000] = []int{k + 100}, []int{k}
		}
		for k, v := range m.Local() {
			require.Equal(t, []int{k}, v, "as it was when the loop began")
			m.Set(k+1000, v)
			for other := range 100 {
				m.Merge(other, []int{1})
			}
			got, _, err := m.Get(background, k)
			require.NoError(t, err)
			got[0] = -1 // a copy
		}
		requireHolds(t, world, m, want)
	})
}

func TestHandlersMayUseAMap(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		m := openMap[int](t, world, plus)
		f, err := rpc.New[int, int64](world, "add", rpc.Serial())
		require.NoError(t, err)
		f.Handle(func(ctx context.Context, _, k int) (int64, error) {
			m.Merge(k, 1)
			v, _, err := m.Get(ctx, k)
			return v, err
		})
		for k := range 12 {
			v, err := f.Call(background, k%3, k)
			require.NoError(t, err)
			require.Positive(t, v)
		}
		require.NoError(t, f.Close())
		require.NoError(t, m.Sync(background))
		values, _, err := m.GetMany(background, []int{0, 5, 11})
		require.NoError(t, err)
		require.Equal(t, []int64{3, 3, 3}, values)
		require.NoError(t, m.Close())
	})
}

func TestACancelledSyncLosesNothing(t *testing.T) {
	teams.OnEveryPath(t, 2, func(t testing.TB, world *shmem.Team) {
		m := openMap[int](t, world, plus)
		ctx, cancel := context.WithCancel(background)
		defer cancel()
		if world.MyPE() == 1 {
			cancel()
			_, _, err := m.Get(ctx, 0)
			require.ErrorIs(t, err, context.Canceled)
		}
		want := map[int]int64{}
		for k := range 50 {
			m.Merge(k, 1)
			want[k] = 2
		}
		require.ErrorIs(t, m.Sync(ctx), context.Canceled)
		require.NoError(t, m.Sync(background))
		requireHolds(t, world, m, want)
		require.NoError(t, m.Close())
	})
}

func TestAReadBehindAStalledOwnerEndsWithItsContext(t *testing.T) {
	const keys = 200_000 // several windows of credit
	stalled, resume := make(chan struct{}), make(chan struct{})
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		var once sync.Once
		m := openMap[int](t, world, func(old, v int64) int64 {
			if world.MyPE() == 1 {
				once.Do(func() { close(stalled); <-resume })
			}
			return old + v
		})
		want, all := map[int]int64{}, make([]int, 64)
		for k := range keys {
			if want[k] = 2; world.MyPE() == 1 {
				m.Merge(k, 1)
			}
			all[k%len(all)] = k
		}
		require.NoError(t, m.Sync(background))
		if world.MyPE() == 0 {
			var writer sync.WaitGroup
			writer.Go(func() {
				for k := range keys {
					m.Merge(k, 1)
				}
			})
			<-stalled
			for range 10 { // the writer runs out of credit meanwhile
				ctx, cancel := context.WithTimeout(background, 10*time.Millisecond)
				_, _, err := m.GetMany(ctx, all)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				cancel()
			}
			close(resume)
			writer.Wait()
		}
		require.NoError(t, m.Sync(background))
		requireHolds(t, world, m, want)
		require.NoError(t, m.Close())
	})
}

func TestMapMisuse(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		var err error
		if world.MyPE() == 0 {
			_, err = pgas.NewMap[string, int](world, nil)
		} else {
			_, err = pgas.NewMap[string, uint](world, nil)
		}
		require.ErrorIs(t, err, shmem.ErrMismatch)
		require.Regexp(t, "from string to int.*from string to uint", err.Error())
		_, err = pgas.NewMap[struct{ p *int }, int](world, nil)
		require.ErrorContains(t, err, ".p is of kind ptr")
		_, err = pgas.NewMap[int, func()](world, nil)
		require.ErrorIs(t, err, shmem.ErrPointers)
		_, err = pgas.NewMap[int, int](world, nil, []pgas.Option{pgas.Workers(2)}[:world.MyPE()]...)
		require.ErrorContains(t, err, "PE 1: invalid argument: the option Workers is for RunTasks")

		m := openMap[float64, []byte](t, world, nil)
		require.Panics(t, func() { m.Set(math.NaN(), nil) })
		m.Set(math.Copysign(0, -1), []byte("zero"))
		if world.MyPE() == 1 {
			m.Set(1, make([]byte, 64<<20))
		}
		require.ErrorContains(t, m.Sync(background), "a write on PE 1: invalid argument: a key and value of 67108876 bytes are over the limit")
		_, found, err := m.GetMany(background, []float64{0, 1, math.NaN()})
		require.NoError(t, err)
		require.Equal(t, []bool{true, false, false}, found)

		require.NoError(t, m.Close())
		require.Panics(t, func() { m.Delete(0) })
		require.Panics(t, func() { _ = maps.Collect(m.Local()) })
		_, _, err = m.Get(background, 0)
		for _, err := range []error{err, m.Sync(background), m.Save(background, "x"), m.Close()} {
			require.ErrorIs(t, err, wpool.ErrClosed)
		}
	})
}

func TestMergeDoesNotAllocate(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		numbers, words := openMap[int](t, world, plus), openMap[string](t, world, plus)
		if k := 0; world.MyPE() == 0 {
			allocs.None(t, "Merge", 5000, func() { k++; numbers.Merge(k, 1) })
			allocs.None(t, "Merge of a string", 5000, func() { words.Merge("word", 1) })
		}
		world.Barrier()
	})
}
