package check

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/am"
)

func TestTheHistoryFindsWhatAListWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	anySpan := func() span {
		lo := random.Uint64N(1 << random.IntN(30))
		return span{lo, lo + 1 + random.Uint64N(1<<random.IntN(30))}
	}
	var h history
	var list []*access
	h.init(2)
	for range 500 {
		a := &access{span: anySpan()}
		h.add(a)
		list = append(list, a)

		s, want, got := anySpan(), map[*access]bool{}, map[*access]bool{}
		for _, a := range list {
			if a.overlaps(s) {
				want[a] = true
			}
		}
		for a := range h.overlapping(s) {
			require.True(t, want[a] && !got[a])
			got[a] = true
		}
		require.Len(t, got, len(want))
	}
}

func TestThinnedMarksAreNeverLater(t *testing.T) {
	const flushes = 20 * maxMarks
	var s stream
	for i := uint64(1); i <= flushes; i++ {
		s.mark(byFlush, i, epoch{0, i})
	}
	assert.Less(t, len(s.witnesses[0].marks), maxMarks)
	for i := uint64(1); i <= flushes; i++ {
		require.True(t, s.complete(i, byFlush, clock{i}), i)
		if i > flushes-maxMarks/2 {
			require.False(t, s.complete(i, byFlush, clock{i - 1}), "the latest are exact")
		}
	}
}

func TestAForgottenFlagStillOrders(t *testing.T) {
	c := &Checker{history: history{limit: 8}}
	s := new(stream)
	data := &access{span: span{0, 8}, rank: 1, seq: 1, ways: byFlush | byFence, stream: s}
	c.history.add(&access{span: span{8, 16}, rank: 1, seq: 2, fenced: 1, stream: s, publishes: clock{0, 7}})
	for i := range uint64(20) {
		c.history.add(&access{span: span{100 + i, 101 + i}})
	}
	k, _ := c.see(span{8, 16}, epoch{0, 1}, nil)
	assert.Equal(t, clock{0, 7}, k)
	assert.True(t, data.completeFor(k))
}

type single struct{ reports []string }

func (*single) Rank() int                       { return 0 }
func (*single) Size() int                       { return 1 }
func (*single) Allgather(dst, src []byte) error { copy(dst, src); return nil }
func (g *single) Raced(report string)           { g.reports = append(g.reports, report) }

func alone(t testing.TB) (*engine.Pool, *single) {
	t.Setenv("FARSIDE_CHECK", "true")
	g := new(single)
	pool, err := engine.Open(engine.Options{Group: g})
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() }) // with the status of any race
	require.NoError(t, pool.Start())
	return pool, g
}

func TestALongRunStaysWithinTheBoundsAndStillFindsARace(t *testing.T) {
	const words = 2*maxLent + 100
	pool, g := alone(t)
	c, ctx, heap := Of(pool), pool.NewContext(), pool.Heap().Remote(0)
	c.history.limit = 1000
	c.Declare(ctx, OpenSHMEM, 0)
	_, err := pool.HeapAlloc(8*words, 8)
	require.NoError(t, err)
	for i := range int64(words) { // with no flush
		require.NoError(t, ctx.StartGet(heap, 8*i, make([]byte, 8), new(engine.Request)))
		c.Unlocking(0, uint64(i), Exclusive)
	}
	assert.LessOrEqual(t, c.history.count, c.history.limit)
	assert.LessOrEqual(t, len(c.contexts[ctx.ID()].targets[0].lent), maxLent)
	assert.LessOrEqual(t, len(c.requests), maxLent)
	assert.LessOrEqual(t, len(c.locks.byID), maxLocks)
	assert.Empty(t, g.reports)

	require.NoError(t, ctx.Put(heap, 8*(words-1), make([]byte, 8)))
	assert.Len(t, g.reports, 1)

	require.NoError(t, ctx.Flush(engine.AllRanks))
	c.Retire(ctx)
	c.settle(everything, nobody)
	assert.Empty(t, c.requests)
	assert.Empty(t, c.contexts)
	assert.Empty(t, c.peers[0].streams)
}

func TestAClockOfAnotherJobIsRefused(t *testing.T) {
	pool, _ := alone(t)
	require.NoError(t, Of(pool).Acquire(Of(pool).Release()))
	assert.ErrorContains(t, Of(pool).Acquire(make([]byte, 16)), "has 8 bytes in a job of 1 ranks, and not 16")
}

func TestASpanThatTheHistoryCouldNotHoldIsDamage(t *testing.T) {
	var e encoder
	e.numbers(0, 1<<63+1)
	d := decoder{rest: e}
	d.span(0)
	assert.True(t, d.damaged)
}

func FuzzLog(f *testing.F) {
	pool, _ := alone(f)
	c := newChecker(pool, new(single)).(*Checker)
	op := engine.Op{Kind: am.Put, Bytes: 8}
	a := describe(&op, engine.Via{}, OpenSHMEM, &site{call: "Put"}, Call{})
	a.publishes = clock{1}
	c.logAccess(c.target(c.contextOf(1), 0), &a, 0, []span{{8, 16}, {0, 64}})
	log := c.peer(0).log[0]
	log.record(tagSee, 0, 8, 8, 1)
	log.record(tagMark, 1, uint64(byFlush), 1, 1)
	log.record(tagLock, 1, 0)
	log.report(report{"key", "text"})
	f.Add([]byte(log))
	f.Add([]byte(log[:len(log)/2]))
	f.Fuzz(func(t *testing.T, log []byte) {
		c := newChecker(pool, new(single)).(*Checker)
		var answer encoder
		for d := (decoder{rest: log, ranks: 1}); len(d.rest) > 0; {
			c.receiveOne(c.peer(0), &d, &answer)
		}
		d := decoder{rest: answer, ranks: 1}
		for len(d.rest) > 0 {
			c.receiveOne(c.peer(0), &d, new(encoder))
		}
		require.False(t, d.damaged, "the answer")
	})
}
