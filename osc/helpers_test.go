package osc_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rank is one rank of a test's job.
type rank struct {
	testing.TB
	*osc.Comm
	me, n, next, prev int
}

func join(t testing.TB, g launchtest.Group) *rank {
	c, err := osc.Init(wpool.WithGroup(g))
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	me, n := c.Rank(), c.Size()
	return &rank{TB: t, Comm: c, me: me, n: n, next: (me + 1) % n, prev: (me + n - 1) % n}
}

func asRank(body func(r *rank)) paths.Body {
	return func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		body(r)
		r.ok(r.Close())
	}
}

// each runs the body on n ranks, on every path.
func each(t *testing.T, n int, body func(r *rank), opts ...launchtest.Option) {
	t.Helper()
	paths.Each(t, n, asRank(body), opts...)
}

// ok is inlined, for the benchmarks' sake.
func (r *rank) ok(err error) {
	if err != nil {
		r.stop(err)
	}
}

//go:noinline
func (r *rank) stop(err error) { require.NoError(r, err) }

func (r *rank) fails(class osc.Class, err error) {
	r.Helper()
	require.ErrorIs(r, err, class)
	require.Equal(r, class, osc.ClassOf(err))
}

func (r *rank) equal(want, got any, why ...any) {
	r.Helper()
	require.Equal(r, want, got, why...)
}

func (r *rank) meet() {
	r.Helper()
	r.ok(r.Barrier())
}

func (r *rank) engine() *engine.Pool { return (*engine.Pool)(r.Pool()) }

// oneHost reports whether all ranks can share memory.
func (r *rank) oneHost() bool { return r.engine().Host(0) == r.engine().Host(r.n-1) }

// must is for calls that fail only if the product is broken.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

// rounds scales a count down for the emulated guest.
func rounds(n int) int {
	if testing.Short() {
		return max(n/8, 2)
	}
	return n
}

// A window is a typed window of any flavor, with elements numbered the same way in all.
type window[T any] struct {
	*osc.Win[T]
	kind  string
	local []T
	bases []int64 // in a dynamic window
	unit  int     // displacements in an element
}

func (w *window[T]) at(rank, i int) osc.At {
	return osc.At{Rank: rank, Disp: int(w.bases[rank]) + i*w.unit}
}

func (w *window[T]) target(rank, i, count int, t *osc.Datatype) osc.Target {
	return osc.Target{Rank: rank, Disp: int64(w.at(rank, i).Disp), Count: count, Type: t}
}

var kinds = []string{"allocated", "created", "created over AllocMem", "dynamic", "dynamic over AllocMem", "shared", "shared apart"}

func newWindow[T any](r *rank, kind string, n int) *window[T] {
	w := &window[T]{kind: kind, bases: make([]int64, r.n), unit: 1, local: make([]T, n)}
	if kind == "created over AllocMem" || kind == "dynamic over AllocMem" {
		w.local = must(osc.AllocMem[T](r.Comm, n))
	}
	switch kind {
	case "allocated":
		w.Win = must(osc.Allocate[T](r.Comm, n))
	case "shared":
		w.Win = must(osc.AllocateShared[T](r.Comm, n))
	case "shared apart":
		w.Win = must(osc.AllocateShared[T](r.Comm, n, osc.NonContiguous()))
	case "created", "created over AllocMem":
		w.Win = must(osc.Create(r.Comm, w.local))
	default:
		w.Win = &osc.Win[T]{Window: must(osc.CreateDynamic(r.Comm))}
		r.ok(osc.Allgather(r.Comm, w.bases, []int64{must(osc.Attach(w.Window, w.local))}))
		_, extent := must(osc.TypeOf[T]()).Extent()
		w.unit = int(extent)
		return w
	}
	w.local = w.Local()
	return w
}

// eachKind runs the body with a new window of n elements of each flavor.
func eachKind[T any](r *rank, n int, body func(w *window[T])) {
	for _, kind := range kinds {
		if (kind == "shared" || kind == "shared apart") && !r.oneHost() {
			continue
		}
		func() {
			defer func() {
				if r.Failed() {
					r.Logf("in a window that is %s", kind)
				}
			}()
			w := newWindow[T](r, kind, n)
			body(w)
			r.ok(w.Free())
		}()
	}
}

func sequence[T ~int32 | ~int64 | ~float64](first, n int) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = T(first + i)
	}
	return s
}
