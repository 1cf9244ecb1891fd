package main

import "C"

import (
	"errors"
	"math/bits"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine"
)

// farside_go_attach is each thread's first call, and is told how many that have made it are alive.
// runtime.c wants what Go does around any call.
//
// A thread that has gone back to C keeps its P until Go's monitor takes it, which threads.c has slowed down. So that no
// other thread waits for that, and none of the library's goroutines, there is a P for each. Raising them stops the
// world, so they double.
//
//export farside_go_attach
func farside_go_attach(threads C.unsigned) {
	const forGoroutines, mostThreads = 2, 256
	engine.ReserveProcs(min(1<<bits.Len(uint(threads-1)), mostThreads) + forGoroutines)
}

// importEnvironment shows Go what the program has set and unset since the runtime started.
func importEnvironment() (err error) {
	now := map[string]string{}
	for _, entry := range slices.Backward(cEnvironment()) { // the first of two counts, as for getenv
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			now[name] = value
		}
	}
	// Go passes each change on to the C library, so it is told only of what differs.
	for _, entry := range os.Environ() {
		name, _, ok := strings.Cut(entry, "=")
		if _, set := now[name]; ok && name != "" && !set {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range now {
		if old, set := os.LookupEnv(name); !set || old != value {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return err
}

// descriptorsPerPE bounds what talking to one PE takes: the out-of-band channel, and a connection each way.
const descriptorsPerPE = 4

// A descriptorLimit is the soft limit on descriptors, which is the program's: at its usual value, every descriptor
// that the program gets is one that select can take. Only a job that could use half of them has it raised.
type descriptorLimit struct{ program, current unix.Rlimit }

// liftDescriptorLimit makes room for start-up, which learns the job's size, and in which one PE may hear from all.
func liftDescriptorLimit() *descriptorLimit {
	l := new(descriptorLimit)
	must(unix.Getrlimit(unix.RLIMIT_NOFILE, &l.program))
	l.set(l.program.Max)
	return l
}

// fit leaves the limit at what a job of that many PEs needs.
func (l *descriptorLimit) fit(pes int) {
	soft := l.program.Cur
	if need := descriptorsPerPE * uint64(pes); need > soft/2 {
		soft = min(soft+need, l.program.Max)
	}
	l.set(soft)
}

// restore gives the program its limit back, unless it has set another since.
func (l *descriptorLimit) restore() {
	var now unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &now) == nil && now == l.current {
		l.set(l.program.Cur)
	}
}

// set may fail, in a sandbox. Running out of descriptors is then an error that names the limit.
func (l *descriptorLimit) set(soft uint64) {
	l.current = unix.Rlimit{Cur: soft, Max: l.program.Max}
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &l.current)
}
