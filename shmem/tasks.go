package shmem

import (
	"sync/atomic"

	"github.com/farside/farside/internal/engine"
)

// Go runs f on a new goroutine of this PE. If f returns an error or panics, the job is aborted.
// [Team.Wait] and the world's last Close wait for f, so f must call neither.
func (t *Team) Go(f func() error) {
	j := t.job
	j.must(t.check())
	t.tasks.running.Add(1)
	j.tasks.running.Add(1)
	go func() {
		defer func() {
			t.tasks.running.Add(-1)
			j.tasks.running.Add(-1)
			j.pool.Notify()
		}()
		_ = j.rank.Guard(f) // the job's failure carries it
	}()
}

// Wait waits for the goroutines that [Team.Go] started on this team. It is local.
// If the job fails, it returns why without waiting for the rest.
func (t *Team) Wait() error {
	err := t.check()
	if err == nil {
		err = t.tasks.await(t.job.pool)
	}
	return t.job.wrap("Wait", err)
}

type taskCount struct{ running atomic.Int64 }

// await outlasts a loss that the job survives, since Close then unmaps what the goroutines use.
func (c *taskCount) await(pool *engine.Pool) error {
	w := engine.Wait{Ranks: []int{}, Detail: "for the goroutines that Go started"}
	if err := pool.Wait(&w, func() bool { return c.running.Load() == 0 }); err != nil {
		return err
	}
	return pool.Err()
}
