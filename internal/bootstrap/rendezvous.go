package bootstrap

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/bootstrap/rendezvous"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
)

// rendezvousLauncher is a job whose ranks have to find each other. Each Join is a new rendezvous.
type rendezvousLauncher struct {
	causePrinter
	plan    rendezvous.Meeting
	joins   int
	current atomic.Pointer[hubConnection] // abort and lost may be called at any time
	instead error                         // why the launcher's own service is not used, or nil
}

type hubConnection struct {
	native
	conn     net.Conn
	hub      *rendezvous.Hub // on rank 0
	survives bool
	timeout  time.Duration
}

func (m *rendezvousLauncher) join(s *Session, settings *config.Settings) error {
	plan, policy := m.plan, pmi.PolicyOf(settings)
	plan.Name = fmt.Sprint(plan.Name, " #", m.joins)
	plan.PeerTimeout = policy.PeerTimeout
	plan.Where, plan.Timeout = cmp.Or(config.Rendezvous.Get(settings), plan.Where), config.StartTimeout.Get(settings)
	conn, hub, err := plan.Attend()
	if err != nil && m.instead != nil {
		return fmt.Errorf("%w; and %w", m.instead, err)
	} else if err != nil {
		return err
	}
	m.joins++
	a := &hubConnection{native{pmi.NewExtendedClient(conn, s.size)}, conn, hub, policy.Survive, max(plan.Timeout, plan.PeerTimeout)}
	m.current.Store(a)
	return a.client.Join(policy, hubListener{listener{s}, a})
}

// hubListener allows for the hub being a rank, which a job may survive.
type hubListener struct {
	listener
	*hubConnection
}

func (l hubListener) JobFailed(status int, cause error) {
	switch {
	case l.hub != nil:
		l.awaitHub() // this process may exit as soon as it knows
	case !errors.Is(cause, pmi.ErrHangUp):
	case l.survives:
		return
	default:
		cause = errHubGone
	}
	l.listener.JobFailed(status, cause)
}

var errHubGone = errors.New("rank 0 ended without closing the library")

func (m *rendezvousLauncher) allgather(dst, src []byte, of []int, timeout time.Duration) error {
	err := m.current.Load().allgather(dst, src, of, timeout)
	if errors.Is(err, pmi.ErrHangUp) {
		return errHubGone
	}
	return err
}

func (m *rendezvousLauncher) leave() error {
	a := m.current.Load()
	err := errors.Join(a.leave(), a.conn.Close())
	if a.hub != nil {
		a.hub.Close(a.timeout)
	}
	if errors.Is(err, pmi.ErrHangUp) {
		return nil // nobody is left to tell
	}
	return err
}

func (m *rendezvousLauncher) abort(status int, cause string) {
	m.printCause(m.plan.Rank, status, cause)
	a := m.current.Load()
	a.abort(status, cause)
	a.awaitHub()
}

func (m *rendezvousLauncher) lost(rank int, cause string) {
	a := m.current.Load()
	a.lost(rank, cause)
	a.awaitHub()
}

func (m *rendezvousLauncher) heard(int, string) {
	m.named.Store(true)
	m.current.Load().awaitHub()
}

// awaitHub keeps rank 0 from exiting before its hub has passed the news of a failure on.
func (a *hubConnection) awaitHub() {
	if a.hub != nil {
		a.hub.Settle(grace / 2)
	}
}

func (m *rendezvousLauncher) die(status int, cause error) {
	m.printCause(m.plan.Rank, status, cause.Error())
	os.Exit(status)
}
