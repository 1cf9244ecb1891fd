package calls

import (
	"sync"
	"time"

	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
)

// A peer is the two streams between this rank and another, or itself.
type peer struct {
	node *node
	rank int

	mu     sync.Mutex
	batch  []byte // at most one message
	listed bool   // in node.unsent

	// Under node.mu: the frame that is arriving, of whose body missing bytes are still to come.
	header  header
	body    body
	missing int
}

func (n *node) peer(rank int) *peer {
	if p := n.peers[rank].Load(); p != nil {
		return p
	}
	n.peers[rank].CompareAndSwap(nil, &peer{node: n, rank: rank})
	return n.peers[rank].Load()
}

// post sends a frame now, behind those that were waiting.
func (p *peer) post(h header, body []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.write(&h, body); err != nil {
		return err
	}
	return p.flush()
}

// postLater leaves a frame in the batch, for at most the coalescing time.
func (p *peer) postLater(h header, body []byte) error {
	p.mu.Lock()
	wasEmpty := len(p.batch) == 0
	err := p.write(&h, body)
	if !p.listed {
		p.listed = true
		p.node.sendLater(p)
	}
	p.mu.Unlock()
	if wasEmpty {
		if w := p.node.currentWorker(); w != nil {
			w.noteUnsent(p)
		}
	}
	return err
}

// write adds a frame to the batch, and sends the messages that it fills. A frame that fits one message is not cut.
func (p *peer) write(h *header, body []byte) error {
	check.Of(p.node.pool).Tell(p.rank)
	if len(p.batch)+headerSize+len(body) > engine.MaxMessage {
		if err := p.flush(); err != nil {
			return err
		}
	}
	h.length = len(body)
	p.batch = h.append(p.batch)
	for {
		n := min(len(body), engine.MaxMessage-len(p.batch))
		if p.batch, body = append(p.batch, body[:n]...), body[n:]; len(body) == 0 {
			return nil
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
}

// flush fails only if the rank is lost or the job has ended. It may wait for room in the transport,
// which the target makes whatever its handlers do.
func (p *peer) flush() error {
	n, message := p.node, p.batch
	if p.batch = p.batch[:0]; len(message) == 0 {
		return nil
	}
	if p.rank != n.pool.Rank() {
		return n.context.Send(p.rank, messageTag, message, nil)
	}
	n.receive(p.rank, message)
	n.pool.Notify()
	return nil
}

// push sends the batch. A failure is not its caller's: whoever waits for those calls hears of it.
func (p *peer) push() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.flush()
}

func (n *node) sendLater(p *peer) {
	n.unsentMu.Lock()
	defer n.unsentMu.Unlock()
	switch n.unsent = append(n.unsent, p); {
	case n.timer == nil:
		n.timer = time.AfterFunc(n.coalesce, n.pushAll)
	case len(n.unsent) == 1:
		n.timer.Reset(n.coalesce)
	}
}

func (n *node) pushAll() {
	n.unsentMu.Lock()
	unsent := n.unsent
	n.unsent = nil
	n.unsentMu.Unlock()
	for _, p := range unsent {
		p.mu.Lock()
		p.listed = false
		_ = p.flush() // as in push
		p.mu.Unlock()
	}
}
