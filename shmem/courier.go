package shmem

import (
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/trace"
)

// A courier makes large deliveries in the order of their posting, on a goroutine that lives only
// while there are any.
type courier struct {
	// A delivery's ticket is posted after counting it. It is over when delivered has reached that.
	posted, delivered atomic.Uint64

	mu      sync.Mutex
	queue   []delivery
	running bool

	busy sync.Mutex // held while a source is being read
}

// maxBacklog is how many deliveries may be queued before posting pushes back.
const maxBacklog = 4096

func (c *courier) idle() bool { return c.delivered.Load() == c.posted.Load() }

func (c *courier) post(pool *engine.Pool, d delivery) (ticket uint64) {
	c.mu.Lock()
	c.queue = append(c.queue, d)
	ticket = c.posted.Add(1)
	if !c.running {
		c.running = pool.Go(func() { c.work(pool) })
	}
	c.mu.Unlock()
	if ticket > maxBacklog {
		d.team.job.must(c.await(pool, ticket-maxBacklog))
	}
	return ticket
}

// take returns what is queued. If that is nothing, the goroutine must end.
func (c *courier) take() []delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch := c.queue
	c.queue, c.running = nil, len(batch) > 0
	return batch
}

func (c *courier) work(pool *engine.Pool) {
	for batch := c.take(); len(batch) > 0; batch = c.take() {
		for i := range batch {
			if err := c.run(&batch[i]); err != nil {
				// There is no caller to panic in. Every wait for a delivery ends with the job, or the loss.
				batch[i].team.job.giveUp("BroadcastCounter or AllToAllCounter", err)
				return
			}
			c.delivered.Add(1)
			pool.Notify()
		}
	}
}

// run refuses after whatever ends await early, since its caller may then reuse the source.
func (c *courier) run(d *delivery) error {
	c.busy.Lock()
	defer c.busy.Unlock()
	if err := d.team.job.loss(); err != nil {
		return err
	}
	return d.run(new(engine.Request))
}

// drain waits for every delivery that has been posted.
func (c *courier) drain(pool *engine.Pool) error { return c.await(pool, c.posted.Load()) }

func (c *courier) await(pool *engine.Pool, ticket uint64) error {
	if c.delivered.Load() >= ticket {
		return nil
	}
	w := engine.Wait{Class: trace.WaitFlush, Detail: "for counter operations to be sent"}
	err := pool.Wait(&w, func() bool { return c.delivered.Load() >= ticket })
	if err != nil {
		c.busy.Lock() // so that the caller's source is no longer being read
		defer c.busy.Unlock()
	}
	return err
}
