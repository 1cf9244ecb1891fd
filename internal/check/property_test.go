package check_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
)

// A random program passes some words of one rank from step to step. Between two steps, the first is completed,
// and its rank then synchronises with the next one's. Nothing else orders the two. So if they conflict, leaving
// out either half makes a race. All the while, the ranks add to a counter, which must hide nothing.
type program struct {
	windows bool // it uses osc, and not shmem
	owner   int
	steps   []step
}

const ranks, width = 4, 6

var seeds = flag.Int("seeds", 12, "how many random programs to check")

type step struct {
	rank    int
	kind    accessKind
	lo, hi  int // every step covers the middle word
	sync    syncKind
	fence   bool // a fence stands for the completion
	without omission
}

type accessKind int

const (
	put accessKind = iota
	startGet
	add
	load
	store
	accessKinds
)

type syncKind int

const (
	barrier syncKind = iota
	reduction
	waitedFlag
	fetchedFlag
	relayedFlag
	lockedToken
	syncKinds
)

type omission int

const (
	nothing omission = iota
	completion
	synchronisation
)

func generate(random *rand.Rand) *program {
	p := &program{windows: random.IntN(2) == 0, owner: random.IntN(ranks), steps: make([]step, 8)}
	for i := range p.steps {
		s := step{
			rank: random.IntN(ranks), kind: accessKind(random.IntN(int(accessKinds))), sync: syncKind(random.IntN(int(syncKinds))),
			lo: random.IntN(width/2 + 1), hi: width - random.IntN(width/2),
		}
		if s.kind >= load {
			s.rank = p.owner
		}
		p.steps[i] = s
	}
	for i := range p.steps[1:] {
		s, next := &p.steps[i], p.steps[i+1]
		s.fence = !p.windows && (s.kind == put || s.kind == add) && s.sync == waitedFlag && next.rank == p.owner && s.rank != p.owner
	}
	return p
}

// omit leaves out one thing that the program needs, and reports whether there is one.
func (p *program) omit(random *rand.Rand) bool {
	reads := func(s step) bool { return s.kind == startGet || s.kind == load }
	for _, i := range random.Perm(len(p.steps) - 1) {
		s, next := &p.steps[i], p.steps[i+1]
		switch pending, apart := s.kind < load, s.rank != next.rank; {
		case reads(*s) && reads(next) || s.kind == add && next.kind == add:
		case pending && (!apart || s.sync != lockedToken && random.IntN(2) == 0): // an unlock would complete it
			s.without = completion
			return true
		case apart:
			s.without = synchronisation
			return true
		}
	}
	return false
}

// An actor is what a program needs of an interface. A flag is a word for each step, on each rank.
type actor interface {
	access(s step, owner int)
	complete(fence bool)
	meet(reduce bool)
	set(rank, flag int)
	await(rank, flag int, wait bool)
	// locked adds to a flag on rank 0 with a get and a put, under that flag's lock, and returns the sum.
	locked(flag int, n int64) int64
	count(rank int)
}

func (p *program) run(r *rank) {
	r.checker.SetForeign(loadsAndStores{})
	a := newShmemActor(r, len(p.steps))
	if p.windows {
		w := newOSCActor(r, len(p.steps))
		defer w.close()
		a = w
	}
	for i, s := range p.steps {
		if r.me == s.rank {
			a.access(s, p.owner)
			when(s.without != completion, func() { a.complete(s.fence) })
		}
		a.count(p.owner)
		if i+1 < len(p.steps) && s.without != synchronisation && s.rank != p.steps[i+1].rank {
			handOver(r.me, a, i, s.sync, s.rank, p.steps[i+1].rank)
		}
	}
}

func handOver(me int, a actor, flag int, how syncKind, from, to int) {
	third := 0
	for third == from || third == to {
		third++
	}
	switch how {
	case barrier, reduction:
		a.meet(how == reduction)
	case waitedFlag:
		when(me == from, func() { a.set(to, flag) })
		when(me == to, func() { a.await(to, flag, true) })
	case fetchedFlag:
		when(me == from, func() { a.set(third, flag) })
		when(me == to, func() { a.await(third, flag, false) })
	case relayedFlag:
		when(me == from, func() { a.set(third, flag) })
		when(me == third, func() { a.await(third, flag, true); a.set(to, flag) })
		when(me == to, func() { a.await(to, flag, true) })
	case lockedToken:
		when(me == from, func() { a.locked(flag, 1) })
		for me == to && a.locked(flag, 0) == 0 {
			continue
		}
	}
}

// The data has a context, or a window, of its own, so that nothing else completes it.
type shmemActor struct {
	*rank
	ctx                  *shmem.Ctx
	data, flags, counter []int64
	locks                []shmem.Lock
}

func newShmemActor(r *rank, flags int) actor {
	a := &shmemActor{rank: r, data: r.words(width), flags: r.words(flags), counter: r.words(1)}
	var err error
	a.locks, err = shmem.Alloc[shmem.Lock](r.world, flags)
	r.ok(err)
	a.ctx, err = r.world.NewCtx()
	r.ok(err)
	return a
}

func (a *shmemActor) access(s step, owner int) {
	switch pe, x := a.ctx.PE(owner), a.data[s.lo:s.hi]; s.kind {
	case put:
		shmem.Put(pe, x, make([]int64, len(x)))
	case startGet:
		shmem.GetNBI(pe, make([]int64, len(x)), x)
	case add:
		shmem.AtomicAdd(pe, &a.data[width/2], 1)
	default:
		a.touch(x, s.kind == store, 1)
	}
}

func (a *shmemActor) complete(fence bool) {
	when(fence, a.ctx.Fence)
	when(!fence, a.ctx.Quiet)
}

func (a *shmemActor) meet(reduce bool) {
	when(reduce, func() { shmem.ReduceValue(a.world, 1, shmem.Sum) })
	when(!reduce, a.world.Barrier)
}

func (a *shmemActor) set(rank, flag int) { shmem.AtomicSet(a.ctx.PE(rank), &a.flags[flag], 1) }
func (a *shmemActor) count(rank int)     { shmem.AtomicAdd(a.world.PE(rank), &a.counter[0], 1) }

func (a *shmemActor) await(rank, flag int, wait bool) {
	when(wait, func() { shmem.WaitUntil(a.world, &a.flags[flag], shmem.EQ, 1) })
	for !wait && shmem.AtomicFetch(a.world.PE(rank), &a.flags[flag]) == 0 {
		continue
	}
}

func (a *shmemActor) locked(flag int, n int64) int64 {
	a.world.Lock(&a.locks[flag])
	defer a.world.Unlock(&a.locks[flag])
	n += shmem.GetValue(a.world.PE(0), &a.flags[flag])
	shmem.PutValue(a.world.PE(0), &a.flags[flag], n)
	return n
}

type oscActor struct {
	*rank
	data, flags *osc.Win[int64]
	tokens      []*osc.Win[int64]
}

func newOSCActor(r *rank, flags int) *oscActor {
	a := &oscActor{rank: r, data: r.window(width), flags: r.window(flags + 1)}
	for range flags {
		a.tokens = append(a.tokens, r.window(1))
	}
	r.ok(a.data.LockAll(osc.NoCheck))
	r.ok(a.flags.LockAll())
	return a
}

func (a *oscActor) close() {
	a.ok(a.data.UnlockAll())
	a.ok(a.flags.UnlockAll())
}

func (a *oscActor) access(s step, owner int) {
	switch at, buffer := (osc.At{Rank: owner, Disp: s.lo}), make([]int64, s.hi-s.lo); s.kind {
	case put:
		a.ok(a.data.Put(buffer, at))
	case startGet:
		a.ok(a.data.Get(buffer, at))
	case add:
		a.ok(a.data.Accumulate(buffer, at, osc.Sum))
	default:
		a.touch(a.data.Local()[s.lo:s.hi], s.kind == store, 1)
	}
}

func (a *oscActor) complete(bool) { a.ok(a.data.FlushAll()) }

func (a *oscActor) meet(reduce bool) {
	when(reduce, func() { a.ok(osc.Allreduce(a.comm, make([]int64, 1), one, osc.Sum)) })
	when(!reduce, func() { a.ok(a.comm.Barrier()) })
}

func (a *oscActor) set(rank, flag int) {
	a.ok(a.flags.Accumulate(one, osc.At{Rank: rank, Disp: flag + 1}, osc.Replace))
}

func (a *oscActor) count(rank int) { a.ok(a.flags.Accumulate(one, osc.At{Rank: rank}, osc.Sum)) }

func (a *oscActor) await(rank, flag int, wait bool) {
	for at, seen := (osc.At{Rank: rank, Disp: flag + 1}), make([]int64, 1); seen[0] == 0; {
		var err error
		if wait {
			a.ok(a.flags.GetAccumulate(seen, one, at, osc.NoOp))
			err = a.flags.FlushLocal(rank)
		} else {
			seen[0], err = a.flags.FetchAndOp(0, at, osc.NoOp)
		}
		a.ok(err)
	}
}

func (a *oscActor) locked(flag int, n int64) int64 {
	w, token := a.tokens[flag], make([]int64, 1)
	a.ok(w.Lock(osc.Exclusive, 0))
	a.ok(w.Get(token, osc.At{}))
	a.ok(w.FlushLocal(0))
	token[0] += n
	a.ok(w.Put(token, osc.At{}))
	a.ok(w.Unlock(0))
	return token[0]
}

func TestRandomProgramsNeedAllTheirSynchronisation(t *testing.T) {
	needsRealRaces(t)
	placements := [][]launchtest.Option{nil, {launchtest.Hosts(2)}, {launchtest.Set("transports", "tcp")}}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			p := generate(random)
			run := func() (reports []string) {
				launchtest.InProcess(t, ranks, func(t testing.TB, g launchtest.Group) {
					if mine := checked(t, g, p.run); g.Rank() == 0 {
						reports = mine
					}
				}, placements[seed%len(placements)]...)
				return reports
			}
			if assert.Empty(t, all(run()), "%+v", p) && assert.True(t, p.omit(random), "%+v", p) {
				assert.NotEmpty(t, run(), "%+v", p)
			}
		})
	}
}
