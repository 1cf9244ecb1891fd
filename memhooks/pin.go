package memhooks

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Pinned is one pin on some memory.
type Pinned struct {
	hooks  *Hooks
	pinner runtime.Pinner // belongs to whoever takes this pin out of hooks.pins
}

// Pin keeps b at its address, and safe from the collector, until [Pinned.Unpin] or [Hooks.Close].
// Pins are counted: memory stays pinned while any pin on it lasts. b may be any memory, but only its
// owner can keep memory from outside Go mapped. After Close, Pin does nothing.
func (h *Hooks) Pin(b []byte) *Pinned {
	p := &Pinned{hooks: h}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(b) > 0 && !h.closed {
		p.pinner.Pin(&b[0]) // pins the whole allocation, and ignores memory that is not on Go's heap
		h.pins[p] = struct{}{}
	}
	return p
}

// Unpin ends the pin. It sends no notice: a subscriber that remembers Go's memory must hold a pin of
// its own, as a [Cache] does. Unpinning again, or unpinning nil, does nothing.
func (p *Pinned) Unpin() {
	if p == nil {
		return
	}
	h := p.hooks
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, live := h.pins[p]; live {
		delete(h.pins, p)
		p.pinner.Unpin()
	}
}

// belongsToGo reports whether p is on Go's heap or in a global, so that a pin is enough to keep it.
func belongsToGo(p *byte) bool { return acceptsCleanup(p) && cleanupsRefuseForeignMemory() }

// acceptsCleanup uses the one public function of the runtime that tells its own memory from other memory.
func acceptsCleanup(p *byte) (accepted bool) {
	defer func() { accepted = recover() == nil }()
	runtime.AddCleanup(p, func(struct{}) {}, struct{}{}).Stop()
	return
}

// cleanupsRefuseForeignMemory checks what acceptsCleanup relies on, which Go does not promise.
// If it ever fails, Go's memory is no longer cached: slower, but never stale.
var cleanupsRefuseForeignMemory = sync.OnceValue(func() bool {
	page, err := unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }()
	return !acceptsCleanup(&page[0])
})
