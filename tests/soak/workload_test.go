package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

const (
	goroutines = 6
	slotWords  = 6 << 10
	steps      = 12
)

var errWrong = errors.New("WRONG RESULT")

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// returnErrors turns check's panic into a result. Any other panic is a crash.
func returnErrors(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		panic(cause)
	case error:
		*err = cause
	default:
		panic(cause)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect[T comparable](what string, want, got []T) {
	if !slices.Equal(want, got) {
		panic(fmt.Errorf("%w: %s", errWrong, what))
	}
}

// A round's memory has a slot for each goroutine of each rank, on every rank.
type round struct {
	world   *shmem.Team
	cells   []uint64
	totals  []uint64 // by atomics, and under the lock
	lock    *shmem.Lock
	windows []*osc.Win[uint64]
}

// workload checks all that it does, and leaves Close to its caller.
func workload(world *shmem.Team, seed uint64, rounds int) (err error) {
	defer returnErrors(&err)
	stop := make(chan struct{})
	defer close(stop)
	go collectGarbage(stop)
	comm := must(osc.Init(wpool.WithPool(world.Pool())))
	for i := range uint64(rounds) {
		runRound(world, comm, seed+i)
	}
	return comm.Close()
}

func collectGarbage(stop chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(3 * time.Millisecond):
			runtime.GC()
		}
	}
}

func runRound(world *shmem.Team, comm *osc.Comm, seed uint64) {
	n := world.NPEs()
	words := n*goroutines*slotWords + 1
	r := round{
		world: world, cells: must(shmem.Alloc[uint64](world, words)), totals: must(shmem.Alloc[uint64](world, 2)),
		lock:    must(shmem.New[shmem.Lock](world)),
		windows: []*osc.Win[uint64]{must(osc.Allocate[uint64](comm, words)), must(osc.Create(comm, make([]uint64, words)))},
	}
	for _, w := range r.windows {
		check(w.LockAll())
	}
	for g := range goroutines {
		world.Go(func() (err error) {
			defer returnErrors(&err)
			r.work(world.MyPE()*goroutines+g, seed)
			return nil
		})
	}
	check(world.Wait())
	for _, w := range r.windows {
		check(w.UnlockAll())
	}
	world.Barrier()

	sums := []uint64{r.totals[0], r.totals[1], r.windows[0].Local()[words-1] + r.windows[1].Local()[words-1]}
	team := must(world.SplitStrided(n-1, -1, n))
	shmem.Reduce(team, sums, sums, shmem.Sum)
	all := uint64(n * goroutines * steps)
	expect("totals", []uint64{all, uint64(n * goroutines), all}, sums)
	check(errors.Join(team.Close(), r.windows[0].Free(), r.windows[1].Free()))
	check(errors.Join(shmem.Free(world, r.cells), shmem.Free(world, r.totals), shmem.Delete(world, r.lock)))
}

func (r *round) work(slot int, seed uint64) {
	random := rand.New(rand.NewPCG(seed, uint64(slot)))
	ctx := r.world.DefaultCtx()
	if slot%3 == 0 {
		ctx = must(r.world.NewCtx())
		defer func() { check(ctx.Close()) }()
	}
	for range steps {
		target, w := random.IntN(r.world.NPEs()), r.windows[random.IntN(2)]
		out := make([]uint64, 1+random.IntN([]int{4, 300, slotWords}[random.IntN(3)]))
		for i := range out {
			out[i] = random.Uint64()
		}
		in, pe, at := make([]uint64, len(out)), ctx.PE(target), osc.At{Rank: target, Disp: slot * slotWords}
		switch cells := r.cells[at.Disp:][:len(out)]; random.IntN(4) {
		case 0:
			shmem.Put(pe, cells, out)
			ctx.Quiet()
			shmem.Get(pe, in, cells)
		case 1:
			shmem.PutNBI(pe, cells, out)
			ctx.Quiet()
			shmem.GetNBI(pe, in, cells)
			ctx.Quiet()
		case 2:
			check(errors.Join(w.Put(out, at), w.Flush(target)))
			check(must(w.RGet(in, at)).Wait())
		case 3:
			check(errors.Join(w.Accumulate(out, at, osc.Replace), w.GetAccumulate(in, out, at, osc.NoOp), w.Flush(target)))
		}
		expect("what was read back", out, in)
		shmem.AtomicInc(pe, &r.totals[0])
		must(w.FetchAndOp(1, osc.At{Rank: target, Disp: len(r.cells) - 1}, osc.Sum))
	}
	home := r.world.PE(0)
	r.world.Lock(r.lock)
	shmem.PutValue(home, &r.totals[1], shmem.GetValue(home, &r.totals[1])+1)
	r.world.Unlock(r.lock)
}
