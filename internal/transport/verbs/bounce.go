//go:build cgo

package verbs

import (
	"sync"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const bounceBuffers = 128

// A bouncePool holds the registered buffers through which all connections copy what is too small
// to register, or cannot be. Only the device is needed to free one, never the peer's process.
type bouncePool struct {
	arena arena
	ready *readyList

	mu      sync.Mutex
	free    [][]byte // a stack, so that the warm ones are used again
	waiting map[*conn]struct{}
}

func (p *bouncePool) open(d *driver) (err error) {
	if p.arena, err = d.newArena(bounceBuffers*bufferSize, ibv.LocalWrite, essential); err != nil {
		return err
	}
	p.ready, p.waiting = &d.ready, map[*conn]struct{}{}
	for i := range bounceBuffers {
		p.free = append(p.free, p.arena.buffer(i))
	}
	return nil
}

// take returns a buffer, or nil and a promise to call c's handler. The caller holds c's lock.
// No link gets more than is left for the others, so one to a dead peer does not stop them.
func (p *bouncePool) take(c *conn) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.free)
	if n <= c.queue.bounced {
		p.waiting[c] = struct{}{}
		return nil
	}
	buffer := p.free[n-1]
	p.free = p.free[:n-1]
	return buffer
}

func (p *bouncePool) give(buffer []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, buffer)
	if len(p.waiting) > 0 {
		for c := range p.waiting {
			p.ready.add(c)
		}
		clear(p.waiting)
	}
}
