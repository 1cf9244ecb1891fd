package calls

import (
	"runtime"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// spin polls until done, or for about as long as a round trip takes.
func spin(pool *engine.Pool, done func() bool) bool {
	const roundTrip = 30_000
	for began := sys.Nanotime(); !done(); {
		if !pool.Poll() && (pool.Oversubscribed() || sys.Nanotime()-began > roundTrip) {
			return false
		}
	}
	return true
}

// handOff is for a goroutine that stops polling. The progress thread takes over within the coalescing time.
func handOff(*engine.Pool) {}

// Procs returns how many goroutines the program may keep busy and still leave the Ps that serve calls.
func (f *Func) Procs() int {
	if n := f.node; n.agent && n.connected.Load() {
		return max(1, runtime.GOMAXPROCS(0)-config.AgentProcs.Get(n.pool.Settings()))
	}
	return runtime.GOMAXPROCS(0)
}
