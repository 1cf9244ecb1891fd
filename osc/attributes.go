package osc

import (
	"maps"
	"reflect"
	"slices"

	"github.com/farside/farside/internal/coll"
)

// A Flavor says how a window was made.
type Flavor uint8

// The flavors.
const (
	FlavorCreate Flavor = iota + 1
	FlavorAllocate
	FlavorDynamic
	FlavorShared
)

func (f Flavor) String() string {
	names := [...]string{FlavorCreate: "created", FlavorAllocate: "allocated", FlavorDynamic: "dynamic", FlavorShared: "shared"}
	if f == 0 || int(f) >= len(names) {
		return "invalid"
	}
	return names[f]
}

// A Model is one of MPI's memory models.
type Model uint8

// The models. Every window's is Unified: operations, loads and stores reach one copy of the memory.
const (
	Separate Model = iota + 1
	Unified
)

// Bytes returns the caller's part of the window, which is MPI_WIN_BASE and MPI_WIN_SIZE.
// It is nil for a dynamic window, and after Free.
func (w *Window) Bytes() []byte {
	if w.epoch.Load() == freed {
		return nil
	}
	return w.local
}

// DispUnit returns how many bytes one displacement is in the caller's part.
func (w *Window) DispUnit() int { return int(w.target(w.rank).unit) }

// Flavor returns how the window was made.
func (w *Window) Flavor() Flavor { return w.flavor }

// Model returns Unified.
func (w *Window) Model() Model { return Unified }

// Group returns the window's ranks in order, as the communicator from Init numbers them.
func (w *Window) Group() []int { return slices.Clone(w.group.Ranks()) }

// Name returns the window's name, which is empty unless one was given.
func (w *Window) Name() string { return w.name.Load() }

// SetName names the window in this rank's errors. It is local.
func (w *Window) SetName(name string) { w.name.Store(name) }

// Info returns every info key that the window knows, with its value on this rank. It is local.
func (w *Window) Info() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hints.inUse()
}

// SetInfo changes the keys that info has, except those that shaped the window. It is collective,
// and if one rank has a bad value none changes anything.
func (w *Window) SetInfo(info map[string]string) error {
	return w.failed("SetInfo", ProcNull, w.setInfo(info))
}

func (w *Window) setInfo(info map[string]string) error {
	if err := w.enterCollective(); err != nil {
		return err
	}
	defer w.busy.Store(false)
	if w.epoch.Load() == freed {
		return errFreed
	}
	var opts []Option
	for _, key := range slices.Sorted(maps.Keys(info)) {
		opts = append(opts, Info(key, info[key]))
	}
	merged, err := w.hints.with(opts, true)
	if err := w.group.Agree(coll.Barrier, 0, err); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hints = merged
	_ = w.disarm() // so that the next Lock sees no_locks
	return nil
}

func isKey(key any) bool { return key != nil && reflect.ValueOf(key).Comparable() }

// SetAttr keeps a value with the window, on this rank. As with a context, the key is comparable
// and should be of the caller's own type.
func (w *Window) SetAttr(key, value any) error {
	if !isKey(key) {
		return w.failed("SetAttr", ProcNull, faultf(ErrArg, "a key of type %T cannot be compared", key))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.attrs == nil {
		w.attrs = map[any]any{}
	}
	w.attrs[key] = value
	return nil
}

// Attr returns the value that SetAttr kept under a key.
func (w *Window) Attr(key any) (value any, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isKey(key) {
		value, ok = w.attrs[key]
	}
	return value, ok
}

// DeleteAttr forgets a key.
func (w *Window) DeleteAttr(key any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isKey(key) {
		delete(w.attrs, key)
	}
}
