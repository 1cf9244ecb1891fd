package bootstrap

import (
	"os"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
)

// native is a job under Farside's own launcher.
type native struct{ client *pmi.ExtendedClient }

func (n native) join(s *Session, settings *config.Settings) error {
	return n.client.Join(pmi.PolicyOf(settings), listener{s})
}

func (n native) allgather(dst, src []byte, timeout time.Duration) error {
	return n.client.Allgather(dst, src, timeout)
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

func (singleton) allgather(dst, src []byte, _ time.Duration) error {
	copy(dst, src)
	return nil
}
