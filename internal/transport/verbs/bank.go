//go:build cgo

package verbs

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const (
	firstSeats   = 16
	sparePerSeat = 3

	// receiveID marks the completions of receives. The rest of such an ID is the buffer's number.
	receiveID = 1 << 63
)

// A bank is what some connections share: a completion queue, a receive queue and its buffers.
// Neither queue can be relied on to grow, so both are made for the worst that a fixed number
// of seats can do, and a driver adds banks as it gains connections.
type bank struct {
	driver  *driver
	seats   int
	cq      ibv.CQ
	srq     ibv.SRQ
	buffers arena
	spare   spareBuffers

	mu          sync.Mutex
	conns       map[uint32]*conn // by queue pair; nil once the bank is closed
	leaving     []*conn          // closed, and not yet destroyed
	completions [64]ibv.Completion
}

func bankBuffers(seats int) int { return seats * (minWindow + controlBuffers + sparePerSeat) }

// bankCompletions counts every request, since a failure completes unsignalled ones too.
func (d *driver) bankCompletions(seats int) int { return seats*d.depth + bankBuffers(seats) }

func (d *driver) newBank(seats int) (*bank, error) {
	b := &bank{driver: d, seats: seats, conns: map[uint32]*conn{}, spare: spareBuffers{free: seats * sparePerSeat}}
	if err := b.open(); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *bank) open() (err error) {
	d, n := b.driver, bankBuffers(b.seats)
	if b.buffers, err = d.newArena(n*bufferSize, ibv.LocalWrite); err != nil {
		return err
	}
	if b.cq, err = d.domain.NewCQ(d.bankCompletions(b.seats)); err != nil {
		return explainQueue(err)
	}
	if b.srq, err = d.domain.NewSRQ(n); err != nil {
		return explainQueue(err)
	}
	for i := 0; i < n && err == nil; i++ {
		err = b.offer(i)
	}
	return err
}

func (b *bank) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conns = nil
	if b.srq != (ibv.SRQ{}) {
		b.driver.report(b.srq.Close())
	}
	if b.cq != (ibv.CQ{}) {
		b.driver.report(b.cq.Close())
	}
	b.driver.report(b.buffers.close())
}

// offer posts a receive buffer.
func (b *bank) offer(i int) error {
	return b.srq.Post(receiveID|uint64(i), sys.Address(b.buffers.buffer(i)), bufferSize, b.buffers.LocalKey)
}

func (b *bank) hasRoom() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.conns) < b.seats
}

func (b *bank) members() []*conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.conns))
}

func (b *bank) join(rank int, start credits) (*conn, error) {
	d := b.driver
	qp, err := d.domain.NewQP(b.cq, b.srq, d.depth)
	if err != nil {
		return nil, explainQueue(err)
	}
	c := &conn{driver: d, bank: b, rank: rank, qp: qp, credits: start, queue: newSendQueue(d.depth)}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conns[qp.Number] = c
	return c, nil
}

func (b *bank) leave(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leaving = append(b.leaving, c)
}

// reap hands every completion to its connection, and moves the closed ones along.
func (b *bank) reap() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conns == nil {
		return
	}
	b.empty()
	if len(b.leaving) == 0 {
		return
	}
	now, before := time.Now(), len(b.leaving)
	b.leaving = slices.DeleteFunc(b.leaving, func(c *conn) bool {
		if !c.windDown(now) {
			return false
		}
		b.empty() // some providers drop a queue pair's completions with it, and the buffers that they name
		c.destroy()
		delete(b.conns, c.qp.Number)
		return true
	})
	if len(b.leaving) < before {
		b.empty() // others keep them, and the number may be used again
	}
}

func (b *bank) empty() {
	for {
		found, err := b.cq.Poll(b.completions[:])
		if err != nil {
			for _, c := range b.conns {
				c.mu.Lock()
				c.fail(err)
				c.mu.Unlock()
			}
		}
		for i := range found {
			wc := &found[i]
			if c := b.conns[wc.QP]; c != nil {
				c.complete(wc)
			} else if wc.ID&receiveID != 0 {
				b.driver.report(b.offer(int(wc.ID &^ receiveID)))
			}
		}
		if len(found) < len(b.completions) {
			return
		}
	}
}

// deliver passes an event to the queue pair that it names, if that is one of this bank's.
func (b *bank) deliver(e ibv.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.conns[e.QP]
	if c == nil {
		return
	}
	b.empty() // what arrived before the failure is still good
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.Kind == ibv.LastReceive {
		c.receivesEnded = true
	}
	c.fail(errors.New("the device reports: " + e.Kind.String()))
}

// spareBuffers counts a bank's buffers that no connection has a right to. It is a lender.
type spareBuffers struct {
	mu     sync.Mutex
	free   int
	wanted int // how many the latest borrower went without
}

func (s *spareBuffers) borrow(most int) int {
	if most == 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(most, (s.free+1)/2) // the next stream to get busy finds some too
	s.free -= n
	s.wanted = most - n
	return n
}

func (s *spareBuffers) reclaim() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wanted == 0 {
		return false
	}
	s.wanted--
	s.free++
	return true
}

func (s *spareBuffers) restore(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free += n
}
