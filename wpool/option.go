package wpool

import (
	"log/slog"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
)

// An Option adjusts [Open].
type Option struct{ apply func(*engine.Options) }

// Set gives a setting, a transport's too: Set("tcp.interface", "eth1"). It overrides the launcher's
// --set and the FARSIDE_* variables. Open refuses an unknown key or a bad value, and a value that
// differs from that of a pool which it would share. "farside info" lists the settings.
func Set(key, value string) Option {
	return Option{func(o *engine.Options) {
		o.Settings = append(o.Settings, config.Assignment{Key: key, Value: value})
	}}
}

// WithGroup starts from g instead of from the launcher, whose connection is then left alone.
func WithGroup(g Group) Option { return Option{func(o *engine.Options) { o.Group = g }} }

// WithPool shares a pool that is open. It stays open until each user has closed it.
func WithPool(p *Pool) Option { return Option{func(o *engine.Options) { o.Shared = p.engine() }} }

// WithLogger sends the log of a new pool to l, tagged with rank and component.
// Without it, the log setting decides, and is silent by default.
func WithLogger(l *slog.Logger) Option { return Option{func(o *engine.Options) { o.Logger = l }} }

// WithProgress has every wait that lasts call poll, about once a millisecond or more often, so that another
// library advances while a rank waits in this one. For MPI, poll calls MPI_Iprobe.
//
// poll runs on the goroutine that waits, which may be any, the library's own too, and on several at once.
// Where its library allows no call from the current thread, it does nothing. It must not block, or wait in Farside.
// A shared pool keeps the last function that it was given, until its last Close.
func WithProgress(poll func()) Option { return Option{func(o *engine.Options) { o.Progress = poll }} }

// ThreadLevel says how goroutines may call the library.
type ThreadLevel uint8

// The thread levels. Below ThreadMultiple, the program promises that its calls never overlap.
const (
	ThreadSingle     = ThreadLevel(config.ThreadSingle)     // the program has one goroutine
	ThreadFunneled   = ThreadLevel(config.ThreadFunneled)   // one goroutine makes all calls
	ThreadSerialized = ThreadLevel(config.ThreadSerialized) // any goroutine calls, one at a time
	ThreadMultiple   = ThreadLevel(config.ThreadMultiple)   // calls may overlap: the default
)

// String returns the level as the threads setting spells it.
func (l ThreadLevel) String() string { return config.ThreadLevel(l).String() }

// WithThreadLevel is Set("threads", ...). The level asked for is the level provided.
func WithThreadLevel(l ThreadLevel) Option { return Set(config.Threads.Name(), l.String()) }
