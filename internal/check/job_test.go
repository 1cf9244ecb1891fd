package check_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// collecting is a group that keeps the reports, which would otherwise fail the test.
type collecting struct {
	launchtest.Group
	mu      sync.Mutex
	reports []string
}

func (g *collecting) Settings() []config.Assignment { return g.Group.(bootstrap.Configured).Settings() }
func (g *collecting) Failed() <-chan struct{}       { return g.Group.(bootstrap.Failing).Failed() }

func (g *collecting) Raced(report string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reports = append(g.reports, report)
}

// A rank is one rank of a checked job, with both interfaces.
type rank struct {
	testing.TB
	me      int
	world   *shmem.Team
	comm    *osc.Comm
	checker *check.Checker
}

// checked runs a program, and returns the job's reports on rank 0.
func checked(t testing.TB, g launchtest.Group, program func(*rank)) []string {
	group := &collecting{Group: g}
	pool, err := wpool.Open(wpool.WithGroup(group), wpool.Set("check", "true"))
	require.NoError(t, err)
	r := &rank{TB: t, me: g.Rank(), checker: check.Of((*engine.Pool)(pool))}
	r.world, err = shmem.Init(wpool.WithPool(pool))
	r.ok(err)
	r.comm, err = osc.Init(wpool.WithPool(pool))
	r.ok(err)
	program(r)
	r.ok(errors.Join(r.comm.Close(), r.world.Close()))

	err = pool.Close()
	if abort, ok := errors.AsType[*engine.AbortError](err); ok {
		assert.Equal(t, check.Status, abort.Status)
	} else {
		require.NoError(t, err)
	}
	if r.me == 0 {
		assert.Equal(t, len(group.reports) > 0, err != nil, "Close returned %v", err)
	}
	return group.reports
}

func (r *rank) ok(err error) {
	r.Helper()
	require.NoError(r, err)
}

func (r *rank) words(n int) []int64 {
	s, err := shmem.Alloc[int64](r.world, n)
	r.ok(err)
	return s
}

func (r *rank) window(n int) *osc.Win[int64] {
	w, err := osc.Allocate[int64](r.comm, n)
	r.ok(err)
	return w
}

// loadsAndStores stands for a compiler that shows the checker a program's own accesses. A pc is a line.
type loadsAndStores struct{}

func (loadsAndStores) Caller() check.Call               { return check.Call{} }
func (loadsAndStores) Where(pc uintptr) string          { return fmt.Sprint("program.c:", pc) }
func (loadsAndStores) Variable(uint64) (string, uint64) { return "", 0 }
func (loadsAndStores) Watch(uint64, int64)              {}

func (r *rank) touch(s []int64, write bool, line uintptr) {
	r.checker.SetForeign(loadsAndStores{})
	r.checker.Access(sys.Address(apply.Bytes(s)), 8*int64(len(s)), write, line)
}

func (r *rank) load(s []int64)  { r.touch(s, false, 1) }
func (r *rank) store(s []int64) { r.touch(s, true, 2) }

// needsRealRaces skips a test whose ranks race in one process, which Go's detector would report too.
func needsRealRaces(t testing.TB) {
	if sys.RaceEnabled {
		t.Skip("the program races on purpose")
	}
}

func all(reports []string) string { return strings.Join(reports, "\n") }
