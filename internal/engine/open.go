package engine

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/providers"
)

// Options are the choices of one call to [Open].
type Options struct {
	Settings []config.Assignment
	Group    bootstrap.Group
	Shared   *Pool
	Logger   *slog.Logger
	// Progress, if set, becomes the foreign poller, of a shared pool too.
	Progress func()

	// Providers are preferred to the built-in ones, and are the same on every rank.
	Providers []transport.Provider
	// Network, if set, stands in for the sockets of the out-of-band channel.
	Network oob.Network
	// Observer, if set, sees all that the rank does.
	Observer Observer
}

// launched is the pool on the launcher's connection, which belongs to the process.
var launched struct {
	sync.Mutex
	pool *Pool
}

// Open returns a pool that has published its address and nothing more. It is collective,
// unless it only adds a reference to a pool that is open already.
func Open(o Options) (*Pool, error) {
	p, err := openOrShare(o)
	if err == nil && o.Progress != nil {
		p.SetForeignPoller(o.Progress)
	}
	return p, err
}

func openOrShare(o Options) (*Pool, error) {
	switch {
	case o.Shared != nil && o.Group != nil:
		return nil, errors.New("WithPool and WithGroup exclude each other")
	case o.Shared != nil:
		return o.Shared.share(o.Settings)
	case o.Group != nil:
		code := o.Settings
		if configured, ok := o.Group.(bootstrap.Configured); ok {
			code = slices.Concat(configured.Settings(), code)
		}
		settings, failure := loadSettings(code)
		return open(o, nil, settings, failure)
	}
	launched.Lock()
	defer launched.Unlock()
	if old := launched.pool; old != nil {
		if p, err := old.share(o.Settings); !errors.Is(err, ErrClosed) {
			return p, err
		}
		<-old.released // it still has the launcher's connection
	}
	return openLaunched(o)
}

func openLaunched(o Options) (*Pool, error) {
	settings, err := loadSettings(o.Settings)
	session, joinErr := bootstrap.Join(settings)
	if joinErr != nil {
		return nil, errors.Join(err, joinErr)
	}
	o.Group = session
	p, err := open(o, session, settings, err)
	if err != nil {
		_ = session.Leave() // every rank has the error, and decides for itself
		return nil, err
	}
	launched.pool = p
	return p, nil
}

// loadSettings returns the defaults beside an error, so that the rank can still tell its peers.
func loadSettings(code []config.Assignment) (*config.Settings, error) {
	settings, err := config.Load(code, os.Environ())
	if err != nil {
		settings, _ = config.Load(nil, nil)
	}
	return settings, err
}

// open is collective. If this rank comes with a failure, that fails all.
func open(o Options, session *bootstrap.Session, settings *config.Settings, failure error) (*Pool, error) {
	p := &Pool{threads: config.Threads.Get(settings), ownLogger: o.Logger != nil, references: 1, released: make(chan struct{})}
	p.finalizer.Init(finalizeEnv{p})
	if o.Observer != nil {
		p.observers.add(o.Observer)
	}
	if failure == nil {
		failure = checkable(settings, o.Group.Size())
	}
	err := p.job.Open(job.Config{
		Network: o.Network, Group: o.Group, Session: session, Settings: settings, Providers: slices.Concat(o.Providers, providers.All()),
		Log: config.Logger(settings, o.Logger, o.Group.Rank()),
	}, failure)
	if err != nil {
		return nil, err
	}
	p.openChecker(o.Group)
	if server, ok := o.Group.(interface{ Serve(func() status.Report) }); ok {
		server.Serve(p.answerStatus)
	}
	p.job.Logger().Info("opened", "size", p.Size(), "host", p.job.HostName(p.Rank()))
	return p, nil
}

func (p *Pool) share(code []config.Assignment) (*Pool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.references == 0 {
		return nil, ErrClosed
	}
	if err := p.job.Settings.Conflict(code); err != nil {
		return nil, err
	}
	p.references++
	return p, nil
}
