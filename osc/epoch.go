package osc

import "slices"

// The access epoch is kept in two words, the window's and the target's, so that one OR of them
// answers the question that every operation asks. A call that opens or closes an epoch first moves its
// word to switching or changing, which refuses every other such call, and then communicates with no mutex held.
//
// Mutexes, none of which is held across a wait:
//
//	Comm.mu
//		the engine's table of reporters
//			session.mu
//			Window.mu
//	the engine's poll loop
//		attachments.mu
//			lookups.mu
const (
	mayAccess = 1 << iota // operations are allowed
	mayFlush              // so are flushes: the epoch is passive
	epochKind             // the rest counts in these

	passive = mayAccess | mayFlush
)

const noEpoch = 0

// The states of a window.
const (
	fenced       = 1 * epochKind // a fence's epoch, unless something else comes first
	fenceUsed    = 2*epochKind | mayAccess
	switching    = 3 * epochKind // some call is opening or closing an epoch
	started      = 4 * epochKind
	allLocked    = 5*epochKind | passive
	allUnchecked = 6*epochKind | passive
	freed        = 7 * epochKind
)

// The states of a target.
const (
	armed           = 1 * epochKind // not locked, but on the window's list, and Lock has nothing else to check
	changing        = 2 * epochKind // being locked or unlocked
	accessed        = 3*epochKind | mayAccess
	lockedShared    = 4*epochKind | passive
	lockedExclusive = 5*epochKind | passive
	lockedUnchecked = 6*epochKind | passive
)

var errFreed = faultf(ErrWin, "the window is freed or closed")

// disarm makes every Lock take w.mu again, and fails if some target is locked. The caller holds w.mu.
func (w *Window) disarm() error {
	w.armed = slices.DeleteFunc(w.armed, func(rank int) bool { return w.target(rank).epoch.CompareAndSwap(armed, noEpoch) })
	if len(w.armed) > 0 {
		return faultf(ErrRMASync, "rank %d is still locked", w.armed[0])
	}
	return nil
}

// wholeEpoch returns why the window's own state allows no new access epoch, or nil.
// A fence's epoch gives way only to what ends it.
func (w *Window) wholeEpoch(endsFence bool) error {
	switch w.epoch.Load() {
	case fenceUsed:
		if !endsFence {
			return faultf(ErrRMASync, "operations since the last Fence still need another")
		}
	case switching:
		return faultf(ErrRMASync, "another goroutine is opening or closing an epoch")
	case started:
		return faultf(ErrRMASync, "the epoch of Start still needs its Complete")
	case allLocked, allUnchecked:
		return faultf(ErrRMASync, "the window is still locked by LockAll")
	case freed:
		return errFreed
	}
	return nil
}

// conflict returns why no epoch over the whole window can open, or nil. The caller holds w.mu.
// A collective call ends a fence's epoch, and cannot be made in an exposure epoch.
func (w *Window) conflict(collective bool) error {
	if err := w.wholeEpoch(collective); err != nil {
		return err
	}
	if collective && w.exposure.state != groupClosed {
		return faultf(ErrRMASync, "the epoch of Post still needs its Wait")
	}
	return w.disarm()
}

// open gives the window a state, if it has no conflict.
func (w *Window) open(state uint32, collective bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.conflict(collective)
	if err == nil {
		w.epoch.Store(state)
	}
	return err
}

// outOfTurn is the error of a call that would end an epoch which is not open.
func (w *Window) outOfTurn(why string) error {
	if w.epoch.Load() == freed {
		return errFreed
	}
	return faultf(ErrRMASync, "%s", why)
}

// reach checks that an operation may go to a rank, given what it needs of the epoch. It returns nil for ProcNull.
// The operation calls begin once its other arguments have passed too.
func (w *Window) reach(rank int, required uint32) (*target, error) {
	state := w.epoch.Load()
	if state == fenced {
		state = fenceUsed
	}
	switch {
	case state == freed:
		return nil, errFreed
	case rank == ProcNull:
		if state&required != 0 || state == started && required == mayAccess || w.anyLocked() {
			return nil, nil
		}
	case uint(rank) >= uint(w.size):
		return nil, checkRank(rank, w.size)
	default:
		if t := w.target(rank); (state|t.epoch.Load())&required != 0 {
			return t, nil
		}
	}
	if required == mayFlush {
		return nil, faultf(ErrRMASync, "the call needs a lock, from Lock or LockAll")
	}
	return nil, faultf(ErrRMASync, "no access epoch is open for that rank: Fence, Start, Lock or LockAll opens one")
}

// begin notes that an operation is under way, which commits a fence to its epoch.
func (w *Window) begin() {
	if w.epoch.Load() == fenced {
		w.epoch.CompareAndSwap(fenced, fenceUsed)
	}
}
