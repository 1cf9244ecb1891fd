package engine

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine/job/oob"
)

// Err returns why the job has failed or the pool has closed, or nil.
func (p *Pool) Err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// PeerErr is Err, or else the loss of that rank.
func (p *Pool) PeerErr(rank int) error {
	if err := p.Err(); err != nil {
		return err
	}
	if err := p.peers[rank].lost.Load(); err != nil {
		return *err
	}
	return nil
}

// Healthy reports that nothing has failed and no rank is lost.
func (p *Pool) Healthy() bool { return p.failure.Load() == nil && p.losses.Load() == 0 }

// FirstLoss is Err, or else the loss of any of the ranks.
func (p *Pool) FirstLoss(ranks []int) error {
	if p.losses.Load() != 0 {
		for _, rank := range ranks {
			if err := p.PeerErr(rank); err != nil {
				return p.afterCutOff(err)
			}
		}
	}
	return p.Err()
}

func (p *Pool) closed() bool { return p.unmapped.Load() }

// Abort ends the job, unless it has ended already: every wait on every rank returns an error,
// and the launcher, if there is one, exits with the status.
func (p *Pool) Abort(status int, cause error) {
	var lost *LostError
	if errors.As(cause, &lost) && !p.Survives() {
		_ = p.lose(lost.Rank, lost.Cause)
	}
	if p.Err() != nil {
		return
	}
	// The launcher hears first, or it would blame whichever rank exits first.
	if p.session != nil {
		p.session.Abort(status, cause.Error())
	}
	p.abort(&AbortError{Rank: p.rank, Status: status, Cause: cause})
	if !p.started.Load() {
		p.closeListeners() // all that an engine can do to tell its peers before it has started
	}
}

// NamesAborts reports whether the cause given to Abort reaches standard error, so that the caller need not print it.
func (p *Pool) NamesAborts() bool { return p.session != nil && p.session.NamesAborts() }

// abort fails this rank, and passes the news on.
func (p *Pool) abort(e *AbortError) {
	p.failJob(e, func() {
		if p.session != nil {
			p.session.Heard(e.Status, e.Error())
		}
		p.announce(topicAbort, encodeAbort(e))
	})
}

func (p *Pool) announce(topic oob.Topic, news []byte) {
	if p.started.Load() {
		p.mesh.Announce(topic, news)
	}
}

// failJob ends every operation and wait. Others are told first, since this process may exit
// as soon as a call has returned the error.
func (p *Pool) failJob(err error, tell func()) {
	p.failing.Do(func() {
		p.log.Info("ending", "cause", err)
		tell()
		p.mu.Lock()
		p.failure.Store(&err)
		if p.started.Load() {
			for rank := range p.peers {
				p.cutOff(rank, err)
			}
		}
		p.mu.Unlock()
		p.cancel(err)
		if p.started.Load() {
			p.mesh.GiveUp()
		}
		p.wakeToFailure()
	})
}

// cutOff closes the direct path and the endpoints to a rank, under p.mu.
func (p *Pool) cutOff(rank int, err error) {
	p.peers[rank].gate.Store(nil)
	for _, e := range p.workers.endpoints[rank] {
		e.fail(err)
	}
}

// afterCutOff returns a failure once operations fail with it too. They get it only after it is
// recorded, or one that they fail could be taken for a new cause.
func (p *Pool) afterCutOff(failure error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return failure
}

func (p *Pool) wakeToFailure() {
	if p.started.Load() {
		p.rouseAll()
		p.meeting.stir()
	}
}

// lose gives a rank up, and returns the error that calls which involve it now get.
func (p *Pool) lose(rank int, cause string) error {
	var err error = &LostError{Rank: rank, Host: p.cards[rank].hostName(), Cause: cause}
	if !p.Survives() || rank == p.rank {
		p.failJob(err, func() {
			if p.session != nil {
				p.session.Lost(rank, err.Error())
			}
			p.announce(topicLost, withNumber(rank, []byte(cause)))
		})
		return p.Err()
	}
	p.mu.Lock()
	first := p.PeerErr(rank) == nil
	if first {
		p.losses.Inc() // first, so that whoever gets the error finds the pool no longer healthy
		p.peers[rank].lost.Store(&err)
		p.cutOff(rank, err)
	}
	p.mu.Unlock()
	if first {
		p.log.Warn("lost a rank", "error", err)
		p.mesh.Drop(rank, err, topicLost, withNumber(rank, []byte(cause)))
		p.wakeToFailure()
		p.Go(func() { p.closeInlets(rank) })
		p.watchSuccessor()
	}
	return p.PeerErr(rank)
}

// closeInlets stops executing the requests of a rank, or of AllRanks.
func (p *Pool) closeInlets(rank int) {
	p.lockPolling()
	defer p.polling.Unlock()
	for in := range p.inlets {
		if rank == AllRanks || in.rank == rank {
			in.close()
		}
	}
}

// judge decides what the failure of a connection means. The link is in order, so by the time
// a ping is answered, this rank has heard if the peer closed or ended the job.
func (p *Pool) judge(rank int, cause error) error {
	if rank != p.rank {
		if err := p.mesh.Ping(rank); err != nil {
			return p.unreachable(rank, err)
		}
	}
	return p.lose(rank, fmt.Sprintf("the connection with rank %d broke: %v", p.rank, cause))
}

// ownFault marks an error for which the peer is not to blame.
type ownFault struct{ error }

func (e ownFault) Unwrap() error { return e.error }

// unreachable decides what a failed attempt to reach a rank means.
func (p *Pool) unreachable(rank int, err error) error {
	closed := errors.Is(err, oob.ErrDeparted) || errors.Is(err, oob.ErrClosed) || p.meeting.excuses(rank)
	own := errors.As(err, new(ownFault)) || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
	switch {
	case p.PeerErr(rank) != nil:
	case !closed && own:
		p.Abort(1, fmt.Errorf("connecting to rank %d: %w", rank, err))
	case !closed && p.endsSoon():
	case closed || p.meeting.excuses(rank): // as it may by now
		return fmt.Errorf("rank %d: %w", rank, ErrClosed)
	case errors.Is(err, unix.ECONNREFUSED) && p.SameHost(rank):
		return p.lose(rank, "it exited without closing")
	default:
		return p.lose(rank, err.Error())
	}
	return p.PeerErr(rank)
}

// newsTime is how long the end of the job is given to arrive by way of other ranks.
const newsTime = 250 * time.Millisecond

// endsSoon reports whether the job ends within newsTime. A rank that cannot be reached may only
// have heard of that first, and must not get the blame.
func (p *Pool) endsSoon() bool {
	timer := time.NewTimer(newsTime)
	defer timer.Stop()
	select {
	case <-p.ctx.Done():
		return true
	case <-timer.C:
		return false
	}
}
