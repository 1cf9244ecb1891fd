package osc

import (
	"cmp"
	"slices"
	"strings"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// The access epoch is kept in two words, the window's and the target's, so that one OR of them
// answers the question that every operation asks.
const (
	mayAccess = 1 << iota // operations are allowed
	mayFlush              // so are flushes and requests: the epoch is passive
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

// An Assert is a promise about a program that lets a synchronisation call do less.
// Several may be given, or combined with |.
type Assert uint8

// The assertions.
const (
	// NoCheck on a lock says that no other rank holds or will ask for one that conflicts.
	// On Post and the matching Start, both of which must have it, it says that the Post came first.
	NoCheck   Assert = 1 << iota
	NoStore          // the caller has not stored to its part since the last synchronisation
	NoPut            // nobody will update the caller's part until the next one
	NoPrecede        // the fence completes no operations; all ranks must say so
	NoSucceed        // the fence opens no epoch; all ranks must say so
)

func (a Assert) String() string {
	var names []string
	for i, name := range []string{"NoCheck", "NoStore", "NoPut", "NoPrecede", "NoSucceed", "0x20", "0x40", "0x80"} {
		if a&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, "|"), "0")
}

func combine(asserts []Assert, allowed Assert) (all Assert, err error) {
	for _, a := range asserts {
		all |= a
	}
	if all&^allowed != 0 {
		return 0, faultf(ErrAssert, "the call takes %v, and not %v", allowed, all&^allowed)
	}
	return all, nil
}

// disarm makes every Lock take w.mu again, and fails if some target is locked. The caller holds w.mu.
func (w *Window) disarm() error {
	w.armed = slices.DeleteFunc(w.armed, func(rank int) bool { return w.targets[rank].epoch.CompareAndSwap(armed, noEpoch) })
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
	if collective && w.exposure.state != partyOver {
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

// reach checks that an operation may go to a rank, given what it needs of the epoch. It returns nil for ProcNull.
// The operation calls begin once its other arguments have passed too.
func (w *Window) reach(rank int, need uint32) (*target, error) {
	state := w.epoch.Load()
	if state == fenced {
		state = fenceUsed
	}
	switch {
	case state == freed:
		return nil, errFreed
	case rank == ProcNull:
		if state&need != 0 || state == started && need == mayAccess || w.anyLocked() {
			return nil, nil
		}
	case uint(rank) >= uint(len(w.targets)):
		return nil, checkRank(rank, len(w.targets))
	case (state|w.targets[rank].epoch.Load())&need != 0:
		return &w.targets[rank], nil
	}
	if need == mayFlush {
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

// Fence is collective. It completes every rank's operations since the last Fence, at origin and target,
// and unless NoSucceed lets any rank reach any other until the next. A Fence that no operation follows
// opens no epoch. It takes NoStore, NoPut, NoPrecede and NoSucceed.
func (w *Window) Fence(a ...Assert) error { return w.failed("Fence", ProcNull, w.fence(a)) }

func (w *Window) fence(a []Assert) error {
	asserted, err := combine(a, NoStore|NoPut|NoPrecede|NoSucceed)
	if err != nil {
		return err
	}
	if err := w.enterCollective(); err != nil {
		return err
	}
	defer w.busy.Store(false)
	if asserted&NoPrecede != 0 && w.epoch.Load() == fenceUsed {
		return faultf(ErrRMASync, "NoPrecede is asserted, but operations precede the fence")
	}
	if err := w.open(switching, true); err != nil {
		return err
	}
	err = cmp.Or(w.handle.Flush(engine.AllRanks), w.group.Barrier(coll.Fence))
	if err != nil || asserted&NoSucceed != 0 {
		w.epoch.CompareAndSwap(switching, noEpoch)
	} else {
		w.epoch.CompareAndSwap(switching, fenced)
	}
	return err
}
