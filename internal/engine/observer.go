package engine

import (
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// An Observer sees what a rank does. While there is one, the gates are shut, so that no fast path hides anything.
// Its methods run on the goroutine that made the call, any number at once, with no lock of the engine's held.
// They keep nothing that an Op points to: it may be on that goroutine's stack.
type Observer interface {
	// Op is called once for each operation that passed its checks, before it starts or is cut into frames.
	Op(op Op, by Path)
	// Returned follows Op, as the call that began then returns.
	Returned(op Op, began int64)
	Sync(Sync)
	// Region is told of the user's memory as it is opened to peers, and as it is closed.
	Region(RegionChange)
}

// A Path is what carries an operation: [DirectPath], or the name of a transport.
type Path = trace.Path

// DirectPath is loads and stores on mapped memory.
const DirectPath = trace.Direct

// A SyncKind is a way in which a rank orders its operations, or meets other ranks.
type SyncKind uint8

// The kinds. The engine reports the first four itself, and the layers above it the rest.
const (
	SyncFlush SyncKind = iota
	SyncFlushLocal
	SyncFence
	SyncWait
	SyncCollective
	SyncLock
	SyncUnlock
	SyncEpochOpen
	SyncEpochClose
)

// A Sync is one synchronisation that has ended.
type Sync struct {
	Kind     SyncKind
	Internal bool   // a flush or a fence on an internal context
	Rank     int    // the target, or AllRanks
	ID       uint64 // of the group, lock or window, the same on every rank; or of the context
	Began    int64  // by [sys.Nanotime]
}

type observers struct {
	list   atomic.Pointer[[]Observer] // nil if there is none; replaced under mu
	always bool                       // there has been one since the start, and so are no fast paths

	mu sync.Mutex
}

func (all *observers) each() []Observer {
	if list := all.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (all *observers) add(o Observer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list.Store(new(append(slices.Clone(all.each()), o)))
}

func (all *observers) remove(o Observer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if rest := slices.DeleteFunc(slices.Clone(all.each()), func(other Observer) bool { return other == o }); len(rest) > 0 {
		all.list.Store(&rest)
	} else {
		all.list.Store(nil)
	}
}

// Observed reports whether the rank is observed for all of its life. The fast paths are then shut.
func (p *Pool) Observed() bool { return p.observers.always }

// BeginSync starts a synchronisation that [Pool.EndSync] reports. Unobserved, each is one test.
func (p *Pool) BeginSync() (began int64) {
	if !p.observers.always {
		return 0
	}
	return nanotime()
}

// nanotime is a call, which lets BeginSync inline.
//
//go:noinline
func nanotime() int64 { return sys.Nanotime() }

// EndSync shows the observers a synchronisation that has succeeded.
func (p *Pool) EndSync(began int64, s Sync) {
	if began != 0 {
		p.endSync(began, s)
	}
}

func (p *Pool) endSync(began int64, s Sync) {
	s.Began = began
	for _, o := range p.observers.each() {
		o.Sync(s)
	}
}

// regionChanged also calls the functions that farside trace attaches to, which need no observer.
func (p *Pool) regionChanged(c RegionChange) {
	if c.Open {
		trace.Registered(c.Size)
	} else {
		trace.Released(c.Size)
	}
	for _, o := range p.observers.each() {
		o.Region(c)
	}
}
