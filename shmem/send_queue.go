package shmem

import (
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/trace"
)

// A sendQueue is the asynchronous send queue of counter operations. A call posts an entry and returns
// with its ticket. One goroutine, which lives only while there are entries, runs them in order and counts
// each as completed once its source is reusable. A quiet, a fence or an unlock first waits for that count
// to reach the latest ticket, and the engine then covers the puts like any others. A small operation skips
// the queue only if that is empty, so it overtakes nothing.
type sendQueue struct {
	// An entry's ticket is posted after counting it. It is over when completed has reached that.
	posted, completed atomic.Uint64

	mu      sync.Mutex
	queue   []counterOp
	running bool

	busy sync.Mutex // held while a source is being read
}

// maxBacklog is how many entries may be queued before posting pushes back.
const maxBacklog = 4096

func (q *sendQueue) idle() bool { return q.completed.Load() == q.posted.Load() }

func (q *sendQueue) post(pool *engine.Pool, d counterOp) (ticket uint64) {
	q.mu.Lock()
	q.queue = append(q.queue, d)
	ticket = q.posted.Add(1)
	if !q.running {
		q.running = pool.Go(func() { q.work(pool) })
	}
	q.mu.Unlock()
	if ticket > maxBacklog {
		d.team.job.must(q.await(pool, ticket-maxBacklog))
	}
	return ticket
}

// take returns what is queued. If that is nothing, the goroutine must end.
func (q *sendQueue) take() []counterOp {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.queue
	q.queue, q.running = nil, len(batch) > 0
	return batch
}

func (q *sendQueue) work(pool *engine.Pool) {
	for batch := q.take(); len(batch) > 0; batch = q.take() {
		for i := range batch {
			if err := q.run(&batch[i]); err != nil {
				// There is no caller to panic in. Every wait for an entry ends with the job, or the loss.
				batch[i].team.job.giveUp("BroadcastCounter or AllToAllCounter", err)
				return
			}
			q.completed.Add(1)
			pool.Notify()
		}
	}
}

// run refuses after whatever ends await early, since its caller may then reuse the source.
func (q *sendQueue) run(d *counterOp) error {
	q.busy.Lock()
	defer q.busy.Unlock()
	if err := d.team.job.loss(); err != nil {
		return err
	}
	return d.run(new(engine.Request))
}

// drain waits for every entry that has been posted.
func (q *sendQueue) drain(pool *engine.Pool) error { return q.await(pool, q.posted.Load()) }

func (q *sendQueue) await(pool *engine.Pool, ticket uint64) error {
	if q.completed.Load() >= ticket {
		return nil
	}
	w := engine.Wait{Class: trace.WaitFlush, Detail: "for counter operations to be sent"}
	err := pool.Wait(&w, func() bool { return q.completed.Load() >= ticket })
	if err != nil {
		q.busy.Lock() // so that the caller's source is no longer being read
		defer q.busy.Unlock()
	}
	return err
}
