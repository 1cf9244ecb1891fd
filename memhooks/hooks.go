// Package memhooks keeps memory still while something outside Go knows its address, and gives notice
// before memory goes away, so that a device's registration of it can be cached safely.
//
// Nothing is patched or intercepted. Memory is of three kinds:
//
//   - Go's heap and globals, which cannot go away while they are pinned.
//   - Watched memory, whose release is announced: what [Map] returned, and what was given to [Hooks.Track].
//   - Any other, such as C's malloc or a plain mmap. It works everywhere, but a [Cache] never keeps it.
//
// The package starts no goroutine and holds nothing until it is used. Everything in it is safe for
// concurrent use, unless it says otherwise.
package memhooks

import (
	"slices"
	"sync"

	"github.com/farside/farside/internal/sys"
)

// A Range is Len bytes of this process's address space, from Addr.
type Range struct{ Addr, Len uintptr }

func rangeOf(b []byte) Range { return Range{uintptr(sys.Address(b)), uintptr(len(b))} }

func (r Range) end() uintptr { return r.Addr + r.Len }

// everything is every address that a process can have.
var everything = Range{0, 1<<63 - 1}

// Hooks owns a set of pins, subscribers and watched ranges. It lives until it is closed.
type Hooks struct {
	mu          sync.Mutex
	closed      bool
	pins        map[*Pinned]struct{}
	tracked     rangeSet
	subscribers list[func(Range)]
}

// New returns empty hooks. The caller must close them.
func New() *Hooks {
	h := &Hooks{pins: map[*Pinned]struct{}{}}
	process.hooks.add(h)
	return h
}

// Subscribe has notify called before any range is released, on the goroutine that releases it and
// while the memory is still there. Calls may be concurrent, and no lock is held during them.
// After cancel returns, only a notice that is already under way can arrive.
func (h *Hooks) Subscribe(notify func(Range)) (cancel func()) {
	h.subscribers.add(&notify)
	return func() { h.subscribers.remove(&notify) }
}

// Track declares that b will be given to [Hooks.Release] before it is unmapped, freed or has its
// pages replaced. Go's memory, and memory from [Map], need no tracking.
func (h *Hooks) Track(b []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tracked.add(rangeOf(b))
}

// Release announces that b is about to go away, and returns when every subscriber has been told.
// b may be any memory. Whatever part of it was tracked no longer is.
func (h *Hooks) Release(b []byte) {
	if len(b) > 0 {
		h.release(rangeOf(b))
	}
}

// release stops watching r first. A cache that saw r as watched is then sure to get the notice.
func (h *Hooks) release(r Range) {
	h.mu.Lock()
	h.tracked.remove(r)
	h.mu.Unlock()
	for _, notify := range h.subscribers.snapshot() {
		(*notify)(r)
	}
}

// watches reports whether subscribers will be told before any part of r goes away.
func (h *Hooks) watches(r Range) bool {
	h.mu.Lock()
	tracked := h.tracked.contains(r)
	h.mu.Unlock()
	return tracked || isMapped(r)
}

func (h *Hooks) isClosed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.closed
}

// Close gives subscribers one last notice, for the whole address space, and then ends every pin.
// Closing again does nothing.
func (h *Hooks) Close() {
	h.mu.Lock()
	pins, wasClosed := h.pins, h.closed
	h.pins, h.closed = nil, true
	h.mu.Unlock()
	if wasClosed {
		return
	}
	h.release(everything)
	for p := range pins {
		p.pinner.Unpin()
	}
	process.hooks.remove(h)
}

// A list is copied on every change, so that its members can be called with no lock held.
type list[T any] struct {
	mu      sync.Mutex
	members []*T
}

func (l *list[T]) add(member *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members = append(slices.Clip(l.members), member)
}

func (l *list[T]) remove(member *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members = slices.DeleteFunc(slices.Clone(l.members), func(m *T) bool { return m == member })
}

func (l *list[T]) snapshot() []*T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.members
}
