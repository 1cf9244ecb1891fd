// Package paths runs one test body over every way that an operation can travel.
//
// FARSIDE_TEST_PATHS picks paths by name, with commas. Without it, all run that need only Go.
package paths

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/farside/farside/internal/testing/fakeverbs"
	"github.com/farside/farside/launcher/launchtest"
)

// Body is what each rank runs.
type Body = func(t testing.TB, g launchtest.Group)

type path struct {
	name      string
	processes bool
	onRequest bool
	hosts     int // to pretend, at most
	settings  []string
}

var all = []path{
	{name: "direct"},
	{name: "served", settings: []string{"shm.direct=false", "shm.queue=64K"}},
	{name: "tcp", settings: []string{"transports=tcp"}},
	{name: "mixed", hosts: 2, settings: []string{"transports=shm,tcp"}},
	{name: "delayed", settings: []string{"shm.direct=false", "shm.queue=16K", "debug.delay=1"}},
	{name: "delayed-direct", onRequest: true, settings: []string{"debug.delay=1"}},
	{name: "processes", processes: true},
	{name: "processes-tcp", processes: true, onRequest: true, settings: []string{"transports=tcp"}},
	{name: "verbs", onRequest: true, settings: []string{"transports=verbs"}},
	{name: "verbs-mixed", onRequest: true, hosts: 2, settings: []string{"transports=shm,verbs"}},
	{name: "verbs-atomics", onRequest: true, hosts: 2, settings: []string{"transports=shm,verbs", "verbs.atomics=true"}},
	// The limit on locked memory is a process's, so only this one suits an ordinary user.
	{name: "verbs-processes", processes: true, onRequest: true, settings: []string{"transports=verbs"}},
	// FI_PROVIDER chooses the provider of these. Those that are strict send even the shortest puts and gets by RMA.
	{name: "ofi", onRequest: true, settings: []string{"transports=ofi"}},
	{name: "ofi-mixed", onRequest: true, hosts: 2, settings: []string{"transports=shm,ofi", "ofi.rma=1"}},
	{name: "ofi-processes", processes: true, onRequest: true, settings: []string{"transports=ofi"}},
	{name: "ofi-strict-efa", onRequest: true, settings: []string{"transports=ofi", "ofi.strict=efa"}},
	{name: "ofi-strict-cxi", onRequest: true, settings: []string{"transports=ofi", "ofi.strict=cxi"}},
	{name: listOnly, onRequest: true},
}

// listOnly is a path that runs nothing, so that go test -v tells which tests use paths.
const listOnly = "list"

const timeout = 2 * time.Minute

// Each runs the body on n ranks, in a subtest for each path. The options override the path's.
func Each(t *testing.T, n int, body Body, opts ...launchtest.Option) {
	t.Helper()
	for _, p := range selected(t) {
		t.Run(p.name, func(t *testing.T) { p.run(t, n, body, opts) })
	}
}

// EachAtOnce is Each for a body that mostly sleeps. The paths that need only Go run side by side.
func EachAtOnce(t *testing.T, n int, body Body, opts ...launchtest.Option) {
	t.Helper()
	var running sync.WaitGroup
	defer running.Wait()
	for _, p := range selected(t) {
		running.Go(func() { t.Run(p.name, func(t *testing.T) { p.run(t, n, body, opts) }) })
		if p.onRequest {
			running.Wait()
		}
	}
}

func selected(t *testing.T) []path {
	names := os.Getenv("FARSIDE_TEST_PATHS")
	if names == "" {
		return slices.DeleteFunc(slices.Clone(all), func(p path) bool { return p.onRequest })
	}
	var chosen []path
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(p path) bool { return p.name == name })
		if i < 0 {
			t.Fatalf("FARSIDE_TEST_PATHS: there is no path %q", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen
}

func (p path) run(t *testing.T, n int, body Body, opts []launchtest.Option) {
	if p.name == listOnly {
		t.SkipNow()
	}
	own := []launchtest.Option{launchtest.Timeout(timeout)}
	for _, setting := range p.settings {
		key, value, _ := strings.Cut(setting, "=")
		own = append(own, launchtest.Set(key, value))
	}
	if p.hosts > 0 {
		own = append(own, launchtest.Hosts(min(p.hosts, n)))
	}
	run := launchtest.InProcess
	if p.processes {
		run = launchtest.Run
	}
	own = append(own, opts...)
	if strings.HasPrefix(p.name, "verbs") { // in an emulator, for which no test's own timeout is meant
		own = append(own, launchtest.Timeout(timeout))
	}
	if strings.HasPrefix(p.name, "verbs") && !p.processes {
		fakeverbs.StandIn(t)
	}
	run(t, n, body, own...)
}
