package bootstrap

import (
	"os"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
)

// native is a job under Farside's own launcher.
type native struct{ link *pmi.Link }

func (n native) join(s *Session, settings *config.Settings) error {
	return n.link.Join(pmi.PolicyOf(settings), listener{s})
}

func (n native) allgather(dst, src []byte, patience time.Duration) error {
	return n.link.Allgather(dst, src, patience)
}

func (n native) leave() error { return n.link.Leave() }

// If the launcher cannot be told, it has gone and has taken the other ranks with it.

func (n native) abort(status int, cause string) { _ = n.link.Abort(status, cause) }
func (n native) lost(rank int, cause string)    { _ = n.link.Lost(rank, cause) }

func (native) heard(int, string) {}

// die says nothing, since the launcher names the cause once for the whole job.
func (native) die(status int, _ error) { os.Exit(status) }

// alone is a job of one rank with no launcher.
type alone struct{}

func (alone) join(*Session, *config.Settings) error { return nil }
func (alone) leave() error                          { return nil }
func (alone) abort(int, string)                     {}
func (alone) lost(int, string)                      {}
func (alone) heard(int, string)                     {}
func (alone) die(int, error)                        {}

func (alone) allgather(dst, src []byte, _ time.Duration) error {
	copy(dst, src)
	return nil
}
