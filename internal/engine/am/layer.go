package am

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/memhooks"
)

// Layer is both ends of one rank's active messages. Its methods are safe for concurrent use.
type Layer struct {
	job      *job.Job
	loop     *progress.Loop
	memHooks *memhooks.Hooks

	// What a responder needs to execute a request.
	find    func(key uint64) *memory.Region
	control *direct.Control
	guard   apply.Guard

	// Under the polling lock.
	responders map[*responder]struct{}
	handlers   map[uint64]Handler

	mailbox   mailbox
	workers   workers
	drivers   drivers
	fallbacks fallbacks
}

// Start readies the layer, before the job starts. It opens no transport.
func (l *Layer) Start(j *job.Job, loop *progress.Loop, space *memory.Space, memHooks *memhooks.Hooks) {
	l.job, l.loop, l.memHooks = j, loop, memHooks
	l.find, l.control, l.guard = space.Find, space.Control(), space.GuardFor(space.Control())
	l.responders, l.handlers = map[*responder]struct{}{}, map[uint64]Handler{}
	l.startWorkers()
	j.HandleRequests(job.TopicConnect, l.serveConnect)
	j.HandleSockets(l.acceptSocket)
}

// CutOff fails the endpoints to a rank, or to all. The failure is on record, so any later one fails by itself.
func (l *Layer) CutOff(rank int, err error) {
	for _, e := range l.endpointsTo(rank) {
		e.fail(err)
	}
}

// CloseResponders stops executing the requests of a rank, or of all.
func (l *Layer) CloseResponders(rank int) {
	l.loop.Lock()
	defer l.loop.Unlock()
	for r := range l.responders {
		if rank == job.AllRanks || r.rank == rank {
			r.close()
		}
	}
}

// StopSending copies what is left of the replies that are being sent from a region. The caller has the polling lock.
func (l *Layer) StopSending(region *memory.Region) {
	for r := range l.responders {
		r.stopSending(region)
	}
}
