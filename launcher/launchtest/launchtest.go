// Package launchtest lets a plain go test run a body on several ranks.
//
// [Run] gives each rank a process, and [InProcess] a goroutine, where the race detector and a debugger see them all.
// The body gets a testing.TB of its own, whose logs carry the rank and whose cleanups run when that rank's body ends.
// A rank that fails or skips ends the others' waits. A test that times out says what each rank was waiting for.
package launchtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
)

// Group is a rank's place in the test's job. Pass it to wpool.WithGroup, as often as needed.
// It has the methods of wpool.Group: Rank, Size and Allgather.
type Group = bootstrap.Group

// Option adjusts a job. Where two conflict, the later one holds.
type Option struct{ apply func(*options) }

type options struct {
	size     int
	settings []config.Assignment
	hosts    []int // of each rank, or nil
	timeout  time.Duration
	err      error
}

// Set gives every rank a setting. Under Set("peer_failure", "report"), a rank of [Run] may die
// of SIGKILL without failing the test.
func Set(key, value string) Option {
	return Option{func(o *options) { o.settings = append(o.settings, config.Assignment{Key: key, Value: value}) }}
}

// Check looks for races between the ranks, as farside run --check does. A race fails the test, with its report.
func Check() Option { return Set(config.CheckRaces.Name(), "true") }

// Timeout fails the test if the job lasts longer than d. In any case the job ends shortly before the test's deadline.
func Timeout(d time.Duration) Option { return Option{func(o *options) { o.timeout = d }} }

// Hosts pretends that the ranks are on n hosts, in blocks. They then talk over TCP, so a missing Quiet shows on a laptop.
func Hosts(n int) Option {
	return Option{func(o *options) {
		if n < 1 {
			o.err = fmt.Errorf("Hosts(%d): a job needs a host", n)
		}
		o.hosts = make([]int, o.size)
		for rank := range o.hosts {
			o.hosts[rank] = rank * min(n, o.size) / o.size
		}
	}}
}

// Placement pretends that rank i is on host number hosts[i]. Placement(0, 0, 0, 1) leaves rank 3 on its own.
func Placement(hosts ...int) Option {
	return Option{func(o *options) {
		if o.hosts = hosts; len(hosts) != o.size {
			o.err = fmt.Errorf("Placement names the hosts of %d ranks, and the job has %d", len(hosts), o.size)
		}
	}}
}

func resolve(t testing.TB, size int, opts []Option) *options {
	t.Helper()
	if size < 1 {
		t.Fatalf("launchtest: a job of %d ranks", size)
	}
	o := &options{size: size}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(o)
		}
	}
	if o.err == nil {
		_, o.err = config.Load(o.settings, nil)
	}
	if o.err != nil {
		t.Fatalf("launchtest: %v", o.err)
	}
	if limit, ok := timeLeft(t); ok && (o.timeout <= 0 || limit < o.timeout) {
		o.timeout = limit
	}
	return o
}

// timeLeft keeps back enough of the test's time to explain a hang.
func timeLeft(t testing.TB) (time.Duration, bool) {
	const margin = 5 * time.Second
	test, ok := t.(interface{ Deadline() (time.Time, bool) })
	if !ok {
		return 0, false
	}
	deadline, ok := test.Deadline()
	left := time.Until(deadline)
	return max(left-margin, left/2, time.Millisecond).Round(time.Millisecond), ok
}

// settingsOf returns the settings of one rank.
func (o *options) settingsOf(rank int) []config.Assignment {
	var settings []config.Assignment
	if o.hosts != nil {
		settings = append(settings, config.Assignment{Key: config.Host.Name(), Value: fmt.Sprint("host", o.hosts[rank])})
	}
	return append(settings, o.settings...)
}
