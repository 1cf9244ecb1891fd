package trace

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func recorded(t *testing.T, r *Recorder) *record {
	t.Helper()
	decoded, err := decode(r.Encode())
	require.NoError(t, err)
	return decoded
}

func TestCountsAreExactAndTheTimelineIsBounded(t *testing.T) {
	const goroutines, rounds = 4, 5000
	for _, limit := range []int{0, 1, 5, 400} {
		r := NewRecorder(1, 3, limit)
		var all sync.WaitGroup
		for g := range goroutines {
			all.Go(func() {
				for range rounds {
					r.Op(Kind(g), "tcp", g%2*2, 8)
					r.Wait("Quiet", r.started, r.started+int64(g))
				}
			})
		}
		all.Wait()
		got := recorded(t, r)
		assert.Equal(t, traffic{rounds, 8 * rounds}, got.paths[0].ops[Atomic])
		assert.ElementsMatch(t, []peerTraffic{{0, traffic{2 * rounds, 16 * rounds}}, {2, traffic{2 * rounds, 16 * rounds}}}, got.peers)
		assert.Equal(t, []call{{"Quiet", waiting{goroutines * rounds, 6 * rounds, 3}}}, got.calls)
		assert.LessOrEqual(t, len(got.spans)+len(got.marks), limit)

		accounted := got.dropped + int64(len(got.spans))
		for _, m := range got.marks {
			accounted += m.ops
		}
		assert.EqualValues(t, min(limit, 1)*2*goroutines*rounds, accounted, "each event is kept or counted as dropped")
	}
}

func TestAFullTimelineKeepsTheLongestWaits(t *testing.T) {
	r := NewRecorder(0, 1, 8)
	for _, length := range rand.New(rand.NewPCG(1, 2)).Perm(1000) {
		r.Wait("Barrier", r.started, r.started+int64(length))
	}
	var lengths []int64
	for _, s := range recorded(t, r).spans {
		lengths = append(lengths, s.length)
	}
	assert.ElementsMatch(t, []int64{994, 995, 996, 997, 998, 999}, lengths)
}

func TestMarksWidenToCoverTheRun(t *testing.T) {
	log := markLog{limit: 16}
	const ops, gap = 10_000, 300
	for i := range int64(ops) {
		require.True(t, log.add(mark{i * gap, Kind(i % 2), 0, int(i % 2 * (i % 3)), traffic{1, 8}}))
		if i < 16 {
			require.Len(t, log.marks, int(i)+1, "exact while there is room")
		}
	}
	assert.GreaterOrEqual(t, len(log.marks), 8)
	var all traffic
	for _, m := range log.marks {
		all.add(m.traffic)
		assert.Equal(t, map[Kind]int{Put: 0, Get: severalPeers}[m.kind], m.peer)
		assert.LessOrEqual(t, m.ops, log.width/gap/2+1)
	}
	assert.Equal(t, traffic{ops, 8 * ops}, all)
}

func TestCallNamesAreBounded(t *testing.T) {
	r := NewRecorder(0, 1, 0)
	for i := range 2 * maxCalls {
		r.Wait(strconv.Itoa(i), 0, 1)
	}
	calls := recorded(t, r).calls
	require.Len(t, calls, maxCalls)
	assert.Equal(t, call{"(other calls)", waiting{maxCalls + 1, maxCalls + 1, 1}}, calls[maxCalls-1])
}

func sample(rank, size int) []byte {
	r := NewRecorder(rank, size, 100)
	r.Op(Get, "verbs", 0, 64)
	r.Op(Message, "tcp", -7, 64)
	r.Span("Reduce", r.started, r.started+9)
	r.Wait("Barrier", r.started+1, r.started+5)
	r.Align()
	return r.Encode()
}

func TestMergerRefusesBadRecords(t *testing.T) {
	m, good := NewMerger(2, Outputs{}), sample(1, 2)
	for n := range good {
		require.ErrorIs(t, m.Add(good[:n]), errDamaged)
	}
	assert.ErrorIs(t, m.Add(append(slices.Clone(good), 0)), errDamaged)
	assert.ErrorContains(t, m.Add(sample(1, 3)), "a job of 3 ranks, not 2")
	assert.NoError(t, m.Add(good))
	assert.ErrorContains(t, m.Add(good), "a second record from rank 1")
}
