package calls

import (
	"fmt"

	"github.com/farside/farside/internal/remoterr"
)

// receive takes in one message. It runs on whoever polls, so it does not wait or send.
func (n *node) receive(rank int, message []byte) {
	p := n.peer(rank)
	n.mu.Lock()
	ok := p.receive(message)
	help := n.findHelp(rank == n.pool.Rank())
	n.mu.Unlock()
	n.summon(help)
	if !ok {
		go n.pool.Abort(1, fmt.Errorf("rank %d sent a damaged call", rank))
	}
}

func (p *peer) receive(message []byte) (ok bool) {
	for len(message) > 0 {
		if p.missing == 0 {
			if len(message) < headerSize {
				return false
			}
			p.header, message = parseHeader(message), message[headerSize:]
			p.missing = p.header.length
			p.body.resize(p.missing)
		}
		n := copy(p.body.bytes()[p.header.length-p.missing:], message)
		if message, p.missing = message[n:], p.missing-n; p.missing == 0 {
			ok := p.dispatch(&p.header, &p.body)
			if p.body.release(); !ok {
				return false
			}
		}
	}
	return true
}

// dispatch acts on a whole frame. It empties b if it keeps its bytes.
func (p *peer) dispatch(h *header, b *body) (ok bool) {
	n := p.node
	if h.kind == frameResult || h.kind == frameError {
		// The call is gone if its target was given up for lost.
		if c := n.pending[h.id]; c != nil && c.flow.peer == p {
			var err error
			if h.kind == frameError {
				err = remoterr.Parse(b.bytes())
			} else {
				c.result, *b = *b, body{}
			}
			n.complete(c, err)
		}
		return true
	}
	f := n.find(h.fn)
	if f == nil { // closed. Only credits come late, unless the caller overlapped Close.
		if h.kind == frameCall || h.kind == frameCancellable {
			go p.post(header{kind: frameError, id: h.id}, remoterr.Append(nil, errClosed)) //nolint:errcheck // as in push
		}
		return true
	}
	if h.from >= len(f.ranks) || f.ranks[h.from] != p.rank {
		return false
	}
	switch fl := f.flow(h.from); h.kind {
	case frameSend, frameCall, frameCancellable:
		r := f.queue.Extend()
		r.kind, r.flow, r.id = h.kind, fl, h.id
		r.arg, *b = *b, body{}
		f.arrived.Inc()
		n.schedule(f)
	case frameCancel:
		n.cancel(fl, h.id)
	case frameCredit, framePause:
		fl.credit(h.id, h.kind == framePause)
	case frameProbe:
		return n.followProbe(fl, h.id, b.bytes())
	default:
		return false
	}
	return true
}

func (n *node) find(id uint64) *Func {
	if n.lastFunc == nil || n.lastFunc.id != id {
		n.lastFunc = n.funcs[id]
	}
	return n.lastFunc
}
