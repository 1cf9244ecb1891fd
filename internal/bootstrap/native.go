package bootstrap

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/bootstrap/hostmpi"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
)

// farsideLauncher is a job under farside run.
//
// The launcher speaks unasked, so a goroutine always reads the socket, and MPICH in the same process could not. Since it
// may be loaded at any time, join always interposes and relays. If there is no MPI by then, leave puts the real socket back.
type farsideLauncher struct {
	native
	socket *socket
	guest  *os.File // nil unless interposed
}

func (l *farsideLauncher) join(s *Session, settings *config.Settings) (err error) {
	if l.guest == nil {
		if l.guest, err = l.socket.interpose(); err != nil {
			return err
		}
		if err := unix.SetNonblock(l.socket.private, true); err != nil {
			return fmt.Errorf("preparing the launcher's socket: %w", err)
		}
		if l.client == nil {
			l.client = pmi.NewExtendedClient(os.NewFile(uintptr(l.socket.private), "launcher"), s.size)
		}
		l.client.Relay(l.guest)
	}
	policy := pmi.PolicyOf(settings)
	policy.NoExitHandlers = !hostmpi.ExitHandlersRun()
	return l.client.Join(policy, listener{s})
}

func (l *farsideLauncher) leave() error {
	if hostmpi.Current() != hostmpi.Absent {
		return l.client.LeaveRelaying()
	}
	err := errors.Join(l.client.Leave(), unix.SetNonblock(l.socket.private, false), l.socket.replace(l.socket.private))
	_ = l.guest.Close() // the relay may have been first
	l.guest = nil
	return err
}

// native is a connection that speaks Farside's extension of PMI-1: to farside run, or to rank 0 at a rendezvous.
type native struct{ client *pmi.ExtendedClient }

func (n native) allgather(dst, src []byte, of []int, timeout time.Duration) error {
	return n.client.Pick(dst, src, of, timeout)
}

func (n native) leave() error { return n.client.Leave() }

// If the launcher cannot be told, it has gone and has taken the other ranks with it.

func (n native) abort(status int, cause string) { _ = n.client.Abort(status, cause) }
func (n native) lost(rank int, cause string)    { _ = n.client.Lost(rank, cause) }

func (native) heard(int, string) {}

// die says nothing, since the launcher names the cause once for the whole job.
func (native) die(status int, _ error) { os.Exit(status) }

// singleton is a job of one rank with no launcher.
type singleton struct{}

func (singleton) join(*Session, *config.Settings) error { return nil }
func (singleton) leave() error                          { return nil }
func (singleton) abort(int, string)                     {}
func (singleton) lost(int, string)                      {}
func (singleton) heard(int, string)                     {}
func (singleton) die(int, error)                        {}

func (singleton) allgather(dst, src []byte, _ []int, _ time.Duration) error {
	copy(dst, src)
	return nil
}
