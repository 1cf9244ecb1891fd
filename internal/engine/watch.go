package engine

import (
	"errors"
	"time"

	"github.com/farside/farside/internal/bootstrap"
)

// watchAfter is how long a job, or a wait, lasts before it opens links just to notice a loss.
const watchAfter = 150 * time.Millisecond

// keepWatch links each rank to the next, so that any loss has a witness and the news can reach everyone.
func (p *Pool) keepWatch() {
	var groupFailed <-chan struct{}
	if failing, ok := p.group.(bootstrap.Failing); ok {
		groupFailed = failing.Failed()
	}
	timer := time.NewTimer(watchAfter)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			p.watchSuccessor()
		case <-groupFailed:
			p.abort(p.groupFailure())
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *Pool) groupFailure() *AbortError {
	failure := &AbortError{Rank: Launcher, Status: 1, Cause: errors.New("another rank has failed")}
	if g, ok := p.group.(interface{ Err() error }); ok && g.Err() != nil {
		failure.Cause = g.Err()
	}
	if ended, ok := errors.AsType[*bootstrap.EndedError](failure.Cause); ok {
		failure.Status = ended.Status
	}
	return failure
}

func (p *Pool) watchSuccessor() {
	for step := 1; step < p.size; step++ {
		if rank := (p.rank + step) % p.size; p.peers[rank].lost.Load() == nil {
			p.watch(rank)
			return
		}
	}
}

// watchAwaited covers the ranks that the ring misses: those next to a rank that has not started.
func (p *Pool) watchAwaited(w *Wait) {
	const few = 4
	ranks := w.Sender
	if ranks == nil {
		ranks = w.Ranks
	}
	if len(ranks) <= few {
		for _, rank := range ranks {
			p.watch(rank)
		}
	}
}

// watch opens a link to a rank in the background.
func (p *Pool) watch(rank int) {
	if rank != p.rank && p.PeerErr(rank) == nil && !p.mesh.Knows(rank) {
		p.Go(func() {
			if err := p.mesh.Connect(rank); err != nil {
				_ = p.unreachable(rank, err)
			}
		})
	}
}
