package bootstrap

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/statusserver"
)

// pmi1Launcher is a job under another launcher that serves PMI-1.
// Such a launcher hangs up on a rank that has left, so to join again the ranks meet by themselves.
type pmi1Launcher struct {
	conn       *os.File
	client     *pmi.Client
	finalized  atomic.Bool
	gathering  atomic.Bool
	again      rendezvousLauncher
	stopStatus func()
	// slurm says that the launcher ignores an abort's status, and reports its own SIGKILL.
	slurm bool
}

func (f *pmi1Launcher) join(s *Session, settings *config.Settings) error {
	if f.finalized.Load() {
		if err := f.again.join(s, settings); err != nil {
			return fmt.Errorf("PMI-1 lets a process start the library only once, and %w", err)
		}
		return nil
	}
	return f.within(config.StartTimeout.Get(settings), "the launcher did not answer", func() (err error) {
		if f.client, err = pmi.Dial(f.conn, s.rank, s.size); err == nil {
			f.again.plan.Name = f.client.JobName()
			f.stopStatus = statusserver.StartRank(f.client.JobName(), s.rank, s.size, func() []byte { return f.report(s) })
		}
		return err
	})
}

// report also covers start-up, of which farside run would know without asking.
func (f *pmi1Launcher) report(s *Session) []byte {
	if f.gathering.Load() {
		return encode(status.Report{Waits: []status.Wait{status.StartUp(nil)}})
	}
	return listener{s}.Report()
}

// within calls talk with a deadline, unless timeout is zero.
func (f *pmi1Launcher) within(timeout time.Duration, late string, talk func() error) error {
	if timeout > 0 {
		_ = f.conn.SetReadDeadline(time.Now().Add(timeout))
		defer func() { _ = f.conn.SetReadDeadline(time.Time{}) }()
	}
	err := talk()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s within %v (start_timeout)", late, timeout)
	}
	return err
}

func (f *pmi1Launcher) allgather(dst, src []byte, timeout time.Duration) error {
	if f.finalized.Load() {
		return f.again.allgather(dst, src, timeout)
	}
	f.gathering.Store(true)
	defer f.gathering.Store(false)
	err := f.within(timeout, "not every rank started the library", func() error { return f.client.Allgather(dst, src) })
	if err != nil {
		f.abort(1, err.Error()) // the launcher may still owe an answer, so the connection is of no more use
	}
	return err
}

func (f *pmi1Launcher) leave() error {
	if f.finalized.Swap(true) {
		return f.again.leave()
	}
	f.stopStatus()
	return errors.Join(f.client.Finalize(), f.conn.Close())
}

// abort cannot leave a grace, because this process may exit at any moment and srun would then let the others run on.
func (f *pmi1Launcher) abort(status int, cause string) {
	if f.rejoined() {
		f.again.abort(status, cause)
		return
	}
	f.again.printCause(status, cause)
	f.kill(pmi.ExitStatus(status))
}

// kill has the launcher end the job. Hydra then drops any output that it has not read yet, so that goes first.
func (f *pmi1Launcher) kill(status int) {
	if status == 0 && f.slurm {
		return // a global exit reaches every rank through the engine, and each then exits by itself
	}
	unread := func(fd int) bool {
		var stat unix.Stat_t
		n, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
		return err == nil && n > 0 && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
	}
	for began := time.Now(); (unread(unix.Stdout) || unread(unix.Stderr)) && time.Since(began) < grace/2; {
		time.Sleep(time.Millisecond)
	}
	_ = f.client.Abort(status)
}

// lost gives the launcher the grace in which to see the death for itself, and to report its status.
func (f *pmi1Launcher) lost(rank int, cause string) {
	if f.rejoined() {
		f.again.lost(rank, cause)
	}
}

func (f *pmi1Launcher) heard(status int, cause string) {
	f.again.named.Store(true)
	if f.rejoined() {
		f.again.heard(status, cause)
	}
}

func (f *pmi1Launcher) rejoined() bool { return f.again.current.Load() != nil }

func (f *pmi1Launcher) die(status int, cause error) {
	f.again.printCause(status, cause.Error())
	if !f.finalized.Load() {
		f.kill(status)
	}
	os.Exit(status)
}
