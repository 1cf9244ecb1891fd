package engine

import "github.com/farside/farside/internal/sys"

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
	Kind SyncKind
	Rank int    // the target, or AllRanks
	ID   uint64 // of the group, lock or window, the same on every rank; or of the context
}

// BeginSync starts a synchronisation that [Pool.EndSync] reports. Unobserved, each is one test.
func (p *Pool) BeginSync() (began int64) {
	if p.recorder == nil {
		return 0
	}
	return sys.Nanotime()
}

// EndSync shows the observer a synchronisation that has succeeded.
func (p *Pool) EndSync(began int64, s Sync) {
	if began != 0 {
		p.endSync(began, s)
	}
}

func (p *Pool) endSync(began int64, _ Sync) {
	call, _ := CallSite()
	p.recorder.Span(call, began, sys.Nanotime())
}

// Observed reports whether an observer is set. The fast paths are then shut.
func (p *Pool) Observed() bool { return p.recorder != nil }

// Internal returns the context for the operations of a lock or a collective, which observers tell from the user's.
// It is ordered and flushed with h.
func (h *Context) Internal() *Context { return h }
