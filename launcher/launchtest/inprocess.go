package launchtest

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/farside/farside/internal/status"
)

// exitTimeout is how long ranks have to return once their job has failed.
const exitTimeout = 3 * time.Second

// InProcess runs f as n goroutines, each a rank of one job, and returns when all have.
// If a rank fails, so does the test, at that point. If the first rank to stop early skips, so does the test.
func InProcess(t testing.TB, n int, f func(t testing.TB, g Group), opts ...Option) {
	t.Helper()
	o := resolve(t, n, opts)
	j := newLocalJob(n)
	ranks := make([]*rankT, n)
	var running sync.WaitGroup
	for rank := range ranks {
		g := &member{job: j, rank: rank, settings: o.settingsOf(rank)}
		ranks[rank] = &rankT{TB: t, prefix: fmt.Sprintf("[%d] ", rank), stop: func(o outcome, message string) {
			j.stop(o, fmt.Errorf("rank %d %s: %s", rank, o, message))
		}}
		g.t = ranks[rank]
		running.Go(func() {
			ranks[rank].run(func() { f(ranks[rank], g) })
			j.depart(rank)
		})
	}
	done := make(chan struct{})
	go func() { running.Wait(); close(done) }()
	j.await(t, done, o.timeout)
	for _, rank := range ranks {
		rank.detach()
	}
	switch result, cause := j.result(); result {
	case failed:
		t.FailNow()
	case skipped:
		t.Skip(cause)
	}
}

// await returns when the ranks have, or when there is no more point in waiting for them.
func (j *localJob) await(t testing.TB, done <-chan struct{}, timeout time.Duration) {
	t.Helper()
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case <-done:
		return
	case <-j.failed:
	case <-expired:
		cause := fmt.Errorf("the job timed out after %v", timeout)
		t.Logf("%v\n%s", cause, status.Explain(j.snapshot()))
		j.stop(failed, cause)
	}
	select {
	case <-done:
	case <-time.After(exitTimeout):
		t.Logf("leaving behind ranks that still run %v after the job was stopped\n%s", exitTimeout, status.Explain(j.snapshot()))
	}
}
