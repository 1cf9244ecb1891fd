package engine

import (
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

const (
	// sharedCopyMin is the least that is worth a round trip to share with the target.
	sharedCopyMin = 256 << 10
	// maxShare bounds the time for which the target's executor does nothing else.
	maxShare = 2 << 20

	// copyService is the one service that every pool offers. Derived identifiers are never zero.
	copyService = 0
)

// forsaken keeps from the collector the buffers that a lost target might still write.
var forsaken sync.Map

// A share asks the target to copy between its region and the origin's memory.
type share struct {
	key            uint64
	offset, length int64
	addr, nameAt   uint64 // in the origin
	put            uint64 // not zero if the data goes to the region
}

// crossTogether copies the first half of each piece while the target copies the second.
// Whatever the target declines is done here.
func (h *Context) crossTogether(r *Remote, offset int64, c crossing, buffer []byte) error {
	for len(buffer) > 0 {
		piece := buffer[:min(len(buffer), 2*maxShare)]
		half := len(piece) / 2 &^ 63
		theirs := share{key: r.Key, offset: offset + int64(half), length: int64(len(piece) - half), nameAt: h.pool.nameAddress()}
		if theirs.addr = sys.Address(piece[half:]); c.outward {
			theirs.put = 1
		}
		var done []byte
		asked := h.pool.newCall()
		refused := h.startCall(r.Rank, copyService, apply.BytesOf(&theirs), &done, &asked.Request)
		err := c.move(piece[:half])
		if lost := asked.end(h.pool, refused, nil); lost != nil {
			forsaken.Store(&piece[0], nil)
			return lost
		}
		if c.addr += uint64(half); len(done) == 0 && err == nil {
			err = c.move(piece[half:])
		}
		if err != nil {
			return err
		}
		buffer, offset, c.addr = buffer[len(piece):], offset+int64(len(piece)), c.addr+uint64(theirs.length)
	}
	return nil
}

// copyShare is the target's half of crossTogether. It answers with nothing unless it has done it.
func (p *Pool) copyShare(from int, request []byte) []byte {
	var s share
	if copy(apply.BytesOf(&s), request) != len(apply.BytesOf(&s)) || s.length > maxShare || p.peers[from].lanes.Bulk != transport.CMA {
		return nil
	}
	state := &p.neighbour(from).cma
	if state.Load() == cmaUntried {
		p.tryCMA(from, s.nameAt)
	}
	mem := p.regions[s.key].span(s.offset, s.length)
	if mem == nil || state.Load() != cmaWorks || (crossing{int(p.cards[from].pid), s.addr, s.put == 0}).move(mem) != nil {
		return nil
	}
	return []byte{1}
}
