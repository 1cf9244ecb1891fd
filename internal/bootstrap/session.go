package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/sys"
)

// grace is how long a rank of a failed job has to return errors and flush its output.
const grace = 400 * time.Millisecond

// launcher is one way of reaching the other ranks.
type launcher interface {
	join(s *Session, settings *config.Settings) error
	// allgather fills dst with the blocks of some ranks, or with nil of all. It gives up after timeout, unless that is zero.
	allgather(dst, src []byte, of []int, timeout time.Duration) error
	leave() error
	// abort and lost tell the others that the job ends. They do not block.
	abort(status int, cause string)
	lost(rank int, cause string)
	// heard passes on another rank's abort, if this one is in the way of the news.
	heard(status int, cause string)
	// die ends this process, and the rest of the job if nothing else will. It is called once the grace is over.
	die(status int, cause error)
}

// Session is this process's membership of its job.
type Session struct {
	rank, size int
	via        launcher

	mu      sync.Mutex // orders joining, exchanging and leaving
	users   int        // Joins not yet matched by a Leave
	timeout time.Duration

	report atomic.Pointer[func() status.Report]

	longerGrace atomic.Int64 // a time.Duration

	failing sync.Once
	failed  chan struct{}
	cause   atomic.Pointer[error] // set before failed is closed
}

// current holds the one session, because the launcher's connection belongs to the process.
var current struct {
	sync.Mutex
	session *Session
}

// Join finds this process's launcher from the environment. With none, the job has one rank.
// Every Join is matched by one Leave, and a process may join again afterwards.
func Join(settings *config.Settings) (*Session, error) {
	current.Lock()
	defer current.Unlock()
	if current.session == nil {
		found, err := discover(os.Getenv, ancestors, settings)
		if err != nil {
			return nil, err
		}
		current.session = found
	}
	if err := current.session.join(settings); err != nil {
		return nil, err
	}
	return current.session, nil
}

func newSession(rank, size int, via launcher) *Session {
	return &Session{rank: rank, size: size, via: via, failed: make(chan struct{})}
}

func (s *Session) join(settings *config.Settings) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		s.timeout = config.StartTimeout.Get(settings)
		if err := s.via.join(s, settings); err != nil {
			return fmt.Errorf("rank %d cannot join its job: %w", s.rank, err)
		}
	}
	s.users++
	return nil
}

// Rank is this process's number, from 0.
func (s *Session) Rank() int { return s.rank }

// Size is the number of ranks in the job.
func (s *Session) Size() int { return s.size }

var errLeft = errors.New("this rank has left its job")

// Allgather implements [Group]. The first one after Join waits no longer than start_timeout.
func (s *Session) Allgather(dst, src []byte) error {
	if err := CheckAllgather(dst, src, s.size); err != nil {
		return err
	}
	return s.allgather(dst, src, nil)
}

// Pick implements [Picker], and counts as an Allgather.
func (s *Session) Pick(dst, src []byte, of []int) error {
	if err := CheckAllgather(dst, src, len(of)); err != nil {
		return err
	}
	return s.allgather(dst, src, of)
}

func (s *Session) allgather(dst, src []byte, of []int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		return errLeft
	}
	if err := s.Err(); err != nil {
		return err
	}
	timeout := s.timeout
	s.timeout = 0
	return s.via.allgather(dst, src, of, timeout)
}

// CheckAllgather reports arguments that do not fit an allgather among size ranks.
func CheckAllgather(dst, src []byte, size int) error {
	switch {
	case len(src) > pmi.MaxContribution:
		return fmt.Errorf("allgather: a block of %d bytes is over the limit of %d", len(src), pmi.MaxContribution)
	case len(dst) != len(src)*size:
		return fmt.Errorf("allgather: %d blocks of %d bytes do not make the destination's %d", size, len(src), len(dst))
	}
	return nil
}

// Leave says that this rank has closed cleanly. To exit without it, even with status 0, fails the job.
func (s *Session) Leave() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		return errLeft
	}
	if s.users--; s.users > 0 {
		return nil
	}
	s.report.Store(nil)
	return s.via.leave()
}

// Abort ends the job with status, which may be 0. It returns at once, and every rank, this one included,
// then has about half a second to live. Only a job's first failure counts. With no launcher, Abort does nothing.
func (s *Session) Abort(status int, cause string) {
	if s.via != (singleton{}) {
		s.fail(status, &EndedError{Status: status, Cause: cause}, func() { s.via.abort(status, cause) }, nil)
	}
}

// ExtendGrace lets this process live that long after a failure, for a rank that has a trace to write.
func (s *Session) ExtendGrace(to time.Duration) { s.longerGrace.Store(int64(to)) }

// NamesAborts reports whether the cause given to Abort reaches standard error, so that the caller need not print it.
func (s *Session) NamesAborts() bool { return s.via != (singleton{}) }

// Interrupt is Abort for a caller that cannot end the engine's waits itself, so it closes Failed.
func (s *Session) Interrupt(status int, cause string) {
	s.fail(status, &EndedError{Status: status, Cause: cause}, func() { s.via.abort(status, cause) }, s.failed)
}

// Lost is like Abort with status 1, from a rank that only saw another one die or fall silent.
// The launcher blames that rank, or whatever made it fail.
func (s *Session) Lost(rank int, cause string) {
	if s.via != (singleton{}) {
		s.fail(1, errors.New(cause), func() { s.via.lost(rank, cause) }, nil)
	}
}

// Heard says that another rank has aborted the job, and that the news came by some other way than the launcher.
// This process then ends as it would after an Abort of its own.
func (s *Session) Heard(status int, cause string) {
	if s.via != (singleton{}) {
		s.fail(status, &EndedError{Status: status, Cause: cause}, func() { s.via.heard(status, cause) }, nil)
	}
}

// fail acts on the first failure only: what follows it is an echo, and the launcher must not hear of that.
func (s *Session) fail(status int, cause error, announce func(), toClose chan struct{}) {
	s.failing.Do(func() {
		announce()
		s.cause.Store(&cause)
		if toClose != nil {
			close(toClose)
		}
		sys.AfterRunning(context.Background(), max(grace, time.Duration(s.longerGrace.Load())), func() { s.via.die(pmi.ExitStatus(status), cause) })
	})
}

// Failed implements [Failing]. A failure that began with Abort, Lost or Heard does not close it:
// their caller knows better why the job ends, and must not be overtaken by its own news.
func (s *Session) Failed() <-chan struct{} { return s.failed }

// EndedError is what [Session.Err] returns when a rank or the launcher has ended the job.
type EndedError = pmi.EndedError

// Err returns why the job has failed, or nil.
func (s *Session) Err() error {
	if cause := s.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Serve answers the launcher's status queries with report, until Leave. It is called on another goroutine.
// Serve also marks the end of start-up, and is collective.
func (s *Session) Serve(report func() status.Report) {
	s.report.Store(&report)
	if l, ok := s.via.(*pmixLauncher); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.started()
	}
}

// listener lets a pmi.ExtendedClient reach its session.
type listener struct{ *Session }

func (l listener) JobFailed(status int, cause error) { l.fail(status, cause, func() {}, l.failed) }

func (l listener) Report() []byte {
	var r status.Report
	if report := l.report.Load(); report != nil && *report != nil {
		r = (*report)()
	}
	return encode(r)
}

func encode(r status.Report) []byte {
	encoded, _ := json.Marshal(r) // a Report always encodes
	return encoded
}
