package osc_test

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
)

// counted runs ranks over TCP, with their operations recorded.
func counted(t *testing.T, n int, body func(r *rank)) {
	launchtest.InProcess(t, n, asRank(body), launchtest.Set("transports", "tcp"), launchtest.Set("stats.svg", filepath.Join(t.TempDir(), "traffic.svg")))
}

var allOperations = regexp.MustCompile(`(?m)^\s*all\s+([\d,]+)`)

// operations returns how many operations and messages the rank issues during f.
func operations(r *rank, f func()) int {
	sofar := func() int {
		var table strings.Builder
		m := trace.NewMerger(r.n, trace.Outputs{Stats: &table})
		r.ok(m.Add(r.engine().Recorder().Encode()))
		r.ok(m.Finish())
		return must(strconv.Atoi(strings.ReplaceAll(allOperations.FindStringSubmatch(table.String())[1], ",", "")))
	}
	before := sofar()
	f()
	return sofar() - before
}

func TestLockAllCostsTheSameForAnyNumberOfRanks(t *testing.T) {
	var costs [][3]int
	for _, n := range []int{3, 12} {
		counted(t, n, func(r *rank) {
			w := must(osc.Allocate[int64](r.Comm, 1))
			all := func() { r.ok(w.LockAll()); r.ok(w.UnlockAll()) }
			one := func() { r.ok(w.Lock(osc.Exclusive, 2)); r.ok(w.Unlock(2)) }
			if r.me == 1 {
				first := operations(r, all)
				one()
				exclusive := operations(r, one)
				costs = append(costs, [3]int{first, exclusive, operations(r, all)})
				r.equal(first, operations(r, all), "the exclusive lock has been paid for")
				r.equal(first, exclusive, "an exclusive lock stays away from the gate")
			}
			r.meet()
		})
	}
	require.Equal(t, costs[0], costs[1])
	require.Equal(t, 5, costs[0][0], "three atomics in one round trip, and two in another")
}

func TestStridedAndDynamicOperationsAreOneMessage(t *testing.T) {
	counted(t, 2, func(r *rank) {
		w, data := newWindow[int32](r, "dynamic", 2000), sequence[int32](0, 1000)
		column := w.target(r.next, 0, 1, must(osc.Vector(1000, 1, 2, osc.Int32)))
		put := func() { r.ok(w.Window.Put(osc.Buf(data), column)) }
		r.ok(w.Fence())
		r.equal(2, operations(r, put), "a lookup and a put")
		r.ok(w.Fence())
		r.equal(1, operations(r, put))
		r.ok(w.Free())
		r.equal(int32(999), w.local[1998])
	})
}

// With no agent, a target that is outside the library answers nothing.
func TestALocalFlushNeedsNothingOfTheTarget(t *testing.T) {
	flushed := make(chan struct{})
	launchtest.InProcess(t, 2, asRank(func(r *rank) {
		w := must(osc.Create(r.Comm, make([]int64, 2048)))
		r.ok(w.LockAll(osc.NoCheck))
		r.equal(int64(0), must(w.FetchAndOp(0, osc.At{Rank: r.next}, osc.NoOp))) // which connects
		if r.meet(); r.me == 0 {
			data := sequence[int64](0, 2048)
			r.ok(w.Put(data[1:], osc.At{Rank: 1, Disp: 1}))
			r.ok(w.Accumulate([]int64{9}, osc.At{Rank: 1}, osc.Sum))
			r.ok(w.FlushLocal(1))
			clear(data)
			close(flushed)
		}
		<-flushed
		r.ok(w.UnlockAll())
		if r.meet(); r.me == 1 {
			r.equal([]int64{9, 2047}, []int64{w.Local()[0], w.Local()[2047]})
		}
	}), launchtest.Set("transports", "tcp"), launchtest.Set("agent", "false"))
}
