package job

import (
	"errors"
	"time"

	"github.com/farside/farside/internal/bootstrap"
)

// MonitorAfter is how long a job, or a wait, lasts before it connects to ranks just to notice their loss.
const MonitorAfter = 150 * time.Millisecond

// monitor connects each rank to the next, so that any loss has a witness and the news can reach everyone.
// It also listens to the launcher.
func (j *Job) monitor() {
	var groupFailed <-chan struct{}
	if failing, ok := j.Group.(bootstrap.Failing); ok {
		groupFailed = failing.Failed()
	}
	timer := time.NewTimer(MonitorAfter)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			j.monitorSuccessor()
		case <-groupFailed:
			j.abort(j.groupFailure())
			return
		case <-j.ctx.Done():
			return
		}
	}
}

func (j *Job) groupFailure() *AbortError {
	failure := &AbortError{Rank: Launcher, Status: 1, Cause: errors.New("another rank has failed")}
	if g, ok := j.Group.(interface{ Err() error }); ok && g.Err() != nil {
		failure.Cause = g.Err()
	}
	if ended, ok := errors.AsType[*bootstrap.EndedError](failure.Cause); ok {
		failure.Status = ended.Status
	}
	return failure
}

// nextInRing returns the nearest rank in a direction, 1 or -1, that is not lost. That may be this one.
func (j *Job) nextInRing(direction int) int {
	rank := j.rank
	for {
		if rank = (rank + direction + j.size) % j.size; rank == j.rank || !j.IsLost(rank) {
			return rank
		}
	}
}

// holdRing keeps both of this rank's connections in the ring from being closed for want of room. Its neighbours do the same.
// A rank that failed while one was being made again would exit without having told why.
func (j *Job) holdRing() {
	j.channel.Hold(j.nextInRing(1), 1)
	j.channel.Hold(j.nextInRing(-1), 1)
}

func (j *Job) monitorSuccessor() { j.Monitor(j.nextInRing(1)) }

// Monitor connects to a rank in the background, so that its loss is noticed. The ring misses
// the ranks next to one that has not started.
func (j *Job) Monitor(rank int) {
	if rank != j.rank && j.PeerErr(rank) == nil && !j.channel.Knows(rank) {
		j.Go(func() {
			if err := j.channel.Connect(rank); err != nil {
				_ = j.Unreachable(rank, err)
			}
		})
	}
}
