package progress

import (
	"runtime"
	"sync"
)

// extraProcs raises GOMAXPROCS while any pool of the process has a progress thread. With every P busy,
// Go would run it only at the next preemption, 10 ms or more after its wake-up.
var extraProcs procs

type procs struct {
	mu             sync.Mutex
	users          int
	before, raised int
}

func (x *procs) acquire(extra int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.users++; x.raised == 0 && extra > 0 {
		x.before = runtime.GOMAXPROCS(0)
		x.raised = x.before + extra
		runtime.GOMAXPROCS(x.raised)
	}
}

func (x *procs) release() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.users--; x.users > 0 {
		return
	}
	if x.raised == runtime.GOMAXPROCS(0) { // else the program has made its own choice since
		runtime.GOMAXPROCS(x.before)
	}
	x.raised = 0
}

// ReserveProcs raises GOMAXPROCS to n, apart from what is added to it.
func ReserveProcs(n int) {
	x := &extraProcs
	x.mu.Lock()
	defer x.mu.Unlock()
	switch now := runtime.GOMAXPROCS(0); {
	case now == x.raised && n > x.before:
		x.raised, x.before = x.raised+n-x.before, n
		runtime.GOMAXPROCS(x.raised)
	case now < n:
		runtime.GOMAXPROCS(n)
	}
}

// Procs returns GOMAXPROCS without what was added to it.
func Procs() int {
	x := &extraProcs
	x.mu.Lock()
	defer x.mu.Unlock()
	if now := runtime.GOMAXPROCS(0); now != x.raised {
		return now
	}
	return x.before
}
