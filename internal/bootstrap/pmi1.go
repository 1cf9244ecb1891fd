package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/bootstrap/hostmpi"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/sys"
)

var pmiVariables = []string{pmi.EnvFD, pmi.EnvRank, pmi.EnvSize, pmi.EnvSocket}

// pmiSocket returns the descriptor in PMI_FD, if it is a socket that this process has inherited.
func (env environment) pmiSocket() (fd int, inode uint64, ok bool) {
	fd, err := strconv.Atoi(env(pmi.EnvFD))
	if err == nil {
		inode, ok = inheritedSocket(fd)
	}
	return fd, inode, ok
}

// connect returns a session on the socket to a PMI-1 server.
func (d discovery) connect() (*Session, error) {
	env := d.env
	rank, size, err := env.identity(pmi.EnvRank, pmi.EnvSize)
	if err != nil {
		return nil, err
	}
	fd, inode, ok := env.pmiSocket()
	switch {
	case !ok && hostmpi.Current() == hostmpi.Finalized:
		return nil, errors.New("MPI_Finalize has closed the connection to the launcher: start the library before that call")
	case !ok:
		return nil, fmt.Errorf("%s=%s is not a socket to the launcher: a wrapper around the program must keep that descriptor open, "+
			"and a rank that starts another Farside program must do so through farside run", pmi.EnvFD, env(pmi.EnvFD))
	}
	sock, err := openSocket(fd)
	if err != nil {
		return nil, err
	}
	if env(pmi.EnvSocket) == strconv.FormatUint(inode, 10) {
		return newSession(rank, size, &farsideLauncher{socket: sock}), nil
	}
	// Hydra sets MPI_LOCALNRANKS, and srun passes it on.
	slurm := env.inSlurmStep() && (env("MPI_LOCALNRANKS") == "" || d.pmiCameThroughSrun())
	oneHost := env("MPI_LOCALNRANKS") == env(pmi.EnvSize)
	if slurm {
		oneHost = env.bySrun().oneHost
	}
	return newSession(rank, size, &pmi1Launcher{socket: sock, slurm: slurm, again: rendezvousLauncher{plan: env.plan(rank, size, "", oneHost)}}), nil
}

// pmi1Launcher is a job under another launcher that serves PMI-1.
//
// Such a launcher hangs up on a rank that sends finalize, and ends the job if a rank exits without it. With no MPI in the
// process, leave sends it, and to join again the ranks meet by themselves. With MPICH, the two share the socket:
//
//  1. Hydra takes any number of inits, so the socket is simply borrowed. Slurm takes one. If MPI has sent it we do not,
//     and otherwise we interpose, and answer MPI's ourselves.
//  2. Requests and barriers do not mix, as long as every rank starts the two libraries in the same order.
//  3. The finalize is left to MPI. A C program's exit sends it if MPI has not. Go has no such exit, so there leave sends it
//     unless MPI is running.
type pmi1Launcher struct {
	rankStatus
	socket    *socket
	client    *pmi.Client
	relaying  bool
	finalized atomic.Bool
	again     rendezvousLauncher
	// slurm also says that the launcher ignores an abort's status, and reports its own SIGKILL.
	slurm bool
}

func (l *pmi1Launcher) join(s *Session, settings *config.Settings) error {
	hostmpi.FinalizeAtExit(-1)
	if l.client != nil && l.socket.hungUp() {
		l.finalized.Store(true) // by MPI
	}
	if l.finalized.Load() {
		if err := l.again.join(s, settings); err != nil {
			return fmt.Errorf("PMI-1 lets a process start the library only once, and %w", err)
		}
		return nil
	}
	if l.client == nil {
		if err := l.within(config.StartTimeout.Get(settings), "the launcher did not answer", func() error { return l.dial(s) }); err != nil {
			return err
		}
		l.again.plan.Name = l.client.JobName()
	}
	l.startStatus(s, l.client.JobName())
	return nil
}

func (l *pmi1Launcher) dial(s *Session) (err error) {
	if l.slurm && hostmpi.Current() >= hostmpi.Initialized {
		l.client, err = pmi.Attach(l.socket, s.rank, s.size)
		return err
	}
	if l.client, err = pmi.Dial(l.socket, s.rank, s.size); err != nil || !l.slurm {
		return err
	}
	return l.relay()
}

func (l *pmi1Launcher) relay() error {
	if l.relaying {
		return nil
	}
	guest, err := l.socket.interpose()
	if l.relaying = err == nil; l.relaying {
		l.client.Relay(guest)
	}
	return err
}

// within calls talk with a deadline, unless timeout is zero.
func (l *pmi1Launcher) within(timeout time.Duration, late string, talk func() error) error {
	if timeout > 0 {
		defer l.socket.expired.Store(false)
		defer sys.AfterRunning(context.Background(), timeout, func() { l.socket.expired.Store(true) })()
	}
	err := talk()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return timedOut(late, timeout)
	}
	return err
}

func (l *pmi1Launcher) allgather(dst, src []byte, of []int, timeout time.Duration) error {
	if l.finalized.Load() {
		return l.again.allgather(dst, src, of, timeout)
	}
	l.gathering.Store(true)
	defer l.gathering.Store(false)
	err := l.within(timeout, notAllStarted, func() error { return l.client.Pick(dst, src, of) })
	if err != nil {
		l.abort(1, err.Error()) // the launcher may still owe an answer, so the connection is of no more use
	}
	return err
}

func (l *pmi1Launcher) leave() error {
	if l.finalized.Load() {
		return l.again.leave()
	}
	l.stopStatus()
	switch mpi := hostmpi.Current(); {
	case mpi != hostmpi.Absent && hostmpi.ExitHandlersRun():
		hostmpi.FinalizeAtExit(l.socket.private)
		return nil
	case mpi == hostmpi.Initialized, mpi == hostmpi.Finalized && l.socket.hungUp():
		return nil
	case mpi == hostmpi.Finalized:
		// The program may yet call C's exit, and MPICH's finalize must then be answered.
		if err := l.relay(); err != nil {
			return err
		}
		l.finalized.Store(true)
		return l.client.Finalize()
	}
	l.finalized.Store(true)
	err := l.client.Finalize()
	return errors.Join(err, l.socket.replace(l.socket.private)) // which ends any relay
}

// abort cannot leave a grace, because this process may exit at any moment and srun would then let the others run on.
func (l *pmi1Launcher) abort(status int, cause string) {
	if l.rejoined() {
		l.again.abort(status, cause)
		return
	}
	l.again.printCause(l.again.plan.Rank, status, cause)
	l.kill(pmi.ExitStatus(status))
}

// kill has the launcher end the job.
func (l *pmi1Launcher) kill(status int) {
	if status == 0 && l.slurm {
		return // a global exit reaches every rank through the engine, and each then exits by itself
	}
	awaitOutput()
	_ = l.client.Abort(status)
}

// lost gives the launcher the grace in which to see the death for itself, and to report its status.
func (l *pmi1Launcher) lost(rank int, cause string) {
	if l.rejoined() {
		l.again.lost(rank, cause)
	}
}

func (l *pmi1Launcher) heard(status int, cause string) {
	l.again.named.Store(true)
	if l.rejoined() {
		l.again.heard(status, cause)
	}
}

func (l *pmi1Launcher) rejoined() bool { return l.again.current.Load() != nil }

func (l *pmi1Launcher) die(status int, cause error) {
	l.again.printCause(l.again.plan.Rank, status, cause.Error())
	if !l.finalized.Load() {
		l.kill(status)
	}
	os.Exit(status)
}
