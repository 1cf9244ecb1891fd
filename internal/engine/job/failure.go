package job

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine/job/oob"
)

// Err returns why the job has failed or ended, or nil.
func (j *Job) Err() error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// PeerErr is Err, or else the loss of that rank.
func (j *Job) PeerErr(rank int) error {
	if err := j.Err(); err != nil {
		return err
	}
	if err := j.lost.Find(rank); err != nil {
		return *err
	}
	return nil
}

// IsLost reports whether this rank has outlived that one.
func (j *Job) IsLost(rank int) bool { return j.lost.Find(rank) != nil }

// Healthy reports that nothing has failed and no rank is lost.
func (j *Job) Healthy() bool { return j.failure.Load() == nil && j.losses.Load() == 0 }

// FirstLoss is Err, or else the loss of any of the ranks. It returns a failure only once operations fail
// with it too. They get it after it is recorded, or one that they fail could be taken for a new cause.
func (j *Job) FirstLoss(ranks []int) error {
	if j.Healthy() {
		return nil
	}
	err := j.Err()
	for i := 0; err == nil && i < len(ranks); i++ {
		err = j.PeerErr(ranks[i])
	}
	if err != nil {
		j.cuttingOff.Lock()
		defer j.cuttingOff.Unlock()
	}
	return err
}

// Abort ends the job, unless it has ended already: every wait on every rank returns an error,
// and the launcher, if there is one, exits with the status.
func (j *Job) Abort(status int, cause error) {
	if lost, ok := errors.AsType[*LostError](cause); ok && !j.survives {
		_ = j.Lose(lost.Rank, lost.Cause)
	}
	if j.Err() != nil {
		return
	}
	// The launcher hears first, or it would blame whichever rank exits first.
	if j.Session != nil {
		j.Session.Abort(status, cause.Error())
	}
	j.abort(&AbortError{Rank: j.rank, Status: status, Cause: cause})
	<-j.failed
	if !j.Started() {
		j.channel.StopListening() // all that a rank can do to tell its peers before it has started
	}
}

// abort fails this rank, and passes the news on.
func (j *Job) abort(e *AbortError) {
	j.fail(e, func() {
		if j.Session != nil {
			j.Session.Heard(e.Status, e.Error())
		}
		j.announce(topicAbort, encodeAbort(e))
	})
}

func (j *Job) announce(topic oob.Topic, notice []byte) {
	if j.Started() {
		j.channel.Announce(topic, notice)
	}
}

// fail acts on the first cause only. It waits for no peer, but for End's goodbye, so the channel's own goroutines can call it.
// A caller that needs the error waits for j.failed.
func (j *Job) fail(err error, tell func()) {
	j.failing.Do(func() {
		j.log.Info("ending", "cause", err)
		tell()
		if !j.Started() || j.hooks.BeforeFailure == nil || err == ErrClosed { //nolint:errorlint // End's own, and not an abort that wraps it
			j.takeEffect(err)
			return
		}
		j.delayed.Store(true)
		go func() {
			j.hooks.BeforeFailure(err)
			j.takeEffect(err)
		}()
	})
}

// takeEffect ends every operation and wait.
func (j *Job) takeEffect(err error) {
	defer close(j.failed)
	j.cuttingOff.Lock()
	j.failure.Store(&err)
	started := j.Started() // after the store: if not, no gate or endpoint will ever open
	if started {
		j.hooks.CutOff(AllRanks, err)
	}
	j.cuttingOff.Unlock()
	j.cancel(err)
	if started {
		j.channel.GiveUp()
		j.wakeAll()
	}
}

func (j *Job) wakeAll() {
	j.hooks.WakeAll()
	j.barrier.notify()
}

// Lose gives a rank up, and returns the error that calls which involve it now get.
func (j *Job) Lose(rank int, cause string) error {
	if ends := j.lose(rank, cause); ends {
		<-j.failed
	}
	return j.PeerErr(rank)
}

func (j *Job) lose(rank int, cause string) (endsTheJob bool) {
	if j.delayed.Load() {
		return true // peers leave because of that failure, which stays the cause
	}
	var err error = &LostError{Rank: rank, Host: j.HostName(rank), Cause: cause}
	notice := append(Encode(int32(rank)), cause...)
	if !j.survives || rank == j.rank {
		j.fail(err, func() {
			if j.Session != nil {
				j.Session.Lost(rank, err.Error())
			}
			j.announce(topicLost, notice)
		})
		return true
	}
	j.cuttingOff.Lock()
	first := j.PeerErr(rank) == nil
	if first {
		j.losses.Inc() // first, so that whoever gets the error finds the job no longer healthy
		j.lost.Add(rank, &err)
		j.hooks.CutOff(rank, err)
	}
	j.cuttingOff.Unlock()
	if first {
		j.log.Warn("lost a rank", "error", err)
		j.channel.Drop(rank, err, topicLost, notice)
		j.wakeAll()
		j.Go(func() { j.hooks.Lost(rank) })
		j.holdRing()
		j.monitorSuccessor()
	}
	return false
}

// Classify decides what the failure of a data connection means, and returns the error for its operations.
func (j *Job) Classify(rank int, cause error) error {
	if rank != j.rank {
		if err := j.channel.Ping(rank); err != nil {
			return j.Unreachable(rank, err)
		}
	}
	return j.Lose(rank, fmt.Sprintf("the connection with rank %d broke: %v", j.rank, cause))
}

// OwnFault marks an error for which the peer is not to blame.
func OwnFault(err error) error { return ownFault{err} }

type ownFault struct{ error }

func (e ownFault) Unwrap() error { return e.error }

// Unreachable decides what a failed attempt to reach a rank means, and returns the error for the attempt.
func (j *Job) Unreachable(rank int, err error) error {
	closed := errors.Is(err, oob.ErrDeparted) || errors.Is(err, oob.ErrClosed) || j.barrier.mayHaveClosed(rank)
	own := errors.As(err, new(ownFault)) || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
	switch {
	case j.PeerErr(rank) != nil:
	case !closed && own:
		j.Abort(1, fmt.Errorf("connecting to rank %d: %w", rank, err))
	case !closed && j.endsSoon():
	case closed || j.barrier.mayHaveClosed(rank): // as it may by now
		return fmt.Errorf("rank %d: %w", rank, ErrClosed)
	case errors.Is(err, unix.ECONNREFUSED) && j.SameHost(rank):
		return j.Lose(rank, "it exited without closing")
	default:
		return j.Lose(rank, err.Error())
	}
	return j.PeerErr(rank)
}

// propagationTime is how long the end of the job is given to arrive by way of other ranks.
const propagationTime = 250 * time.Millisecond

// endsSoon reports whether the job ends within propagationTime. A rank that cannot be reached may only
// have heard of that first, and must not get the blame.
func (j *Job) endsSoon() bool {
	timer := time.NewTimer(propagationTime)
	defer timer.Stop()
	select {
	case <-j.ctx.Done():
		return true
	case <-timer.C:
		return false
	}
}
