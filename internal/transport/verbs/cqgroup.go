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
	firstSlots   = 16
	sparePerSlot = 3

	// receiveID marks the completions of receives. The rest of such an ID is the buffer's number.
	receiveID = 1 << 63
)

// A cqGroup is what some connections share: a completion queue, a receive queue and its buffers.
// Neither queue can be relied on to grow, so both are made for the worst that a fixed number
// of slots can do, and a driver adds groups as it gains connections.
type cqGroup struct {
	driver  *driver
	slots   int
	cq      ibv.CQ
	srq     ibv.SRQ
	buffers arena
	spare   spareBuffers

	mu          sync.Mutex
	conns       map[uint32]*conn // by queue pair; nil once the group is closed
	leaving     []*conn          // closed, and not yet destroyed
	completions [64]ibv.Completion
}

func groupBuffers(slots int) int { return slots * (minWindow + controlBuffers + sparePerSlot) }

// groupCompletions counts every request, since a failure completes unsignalled ones too.
func (d *driver) groupCompletions(slots int) int { return slots*d.depth + groupBuffers(slots) }

func (d *driver) newGroup(slots int) (*cqGroup, error) {
	g := &cqGroup{driver: d, slots: slots, conns: map[uint32]*conn{}, spare: spareBuffers{free: slots * sparePerSlot}}
	if err := g.open(); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *cqGroup) open() (err error) {
	d, n := g.driver, groupBuffers(g.slots)
	if g.buffers, err = d.newArena(n*bufferSize, ibv.LocalWrite); err != nil {
		return err
	}
	if g.cq, err = d.domain.NewCQ(d.groupCompletions(g.slots)); err != nil {
		return explainQueue(err)
	}
	if g.srq, err = d.domain.NewSRQ(n); err != nil {
		return explainQueue(err)
	}
	for i := 0; i < n && err == nil; i++ {
		err = g.offer(i)
	}
	return err
}

func (g *cqGroup) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns = nil
	if g.srq != (ibv.SRQ{}) {
		g.driver.report(g.srq.Close())
	}
	if g.cq != (ibv.CQ{}) {
		g.driver.report(g.cq.Close())
	}
	g.driver.report(g.buffers.close())
}

// offer posts a receive buffer.
func (g *cqGroup) offer(i int) error {
	return g.srq.Post(receiveID|uint64(i), sys.Address(g.buffers.buffer(i)), bufferSize, g.buffers.LocalKey)
}

func (g *cqGroup) hasRoom() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.conns) < g.slots
}

func (g *cqGroup) members() []*conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.conns))
}

func (g *cqGroup) join(rank int, start credits) (*conn, error) {
	d := g.driver
	qp, err := d.domain.NewQP(g.cq, g.srq, d.depth)
	if err != nil {
		return nil, explainQueue(err)
	}
	c := &conn{driver: d, group: g, rank: rank, qp: qp, credits: start, queue: newSendQueue(d.depth)}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns[qp.Number] = c
	return c, nil
}

func (g *cqGroup) leave(c *conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaving = append(g.leaving, c)
}

// reap hands every completion to its connection, and moves the closed ones along.
func (g *cqGroup) reap() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.conns == nil {
		return
	}
	g.empty()
	if len(g.leaving) == 0 {
		return
	}
	now, before := time.Now(), len(g.leaving)
	g.leaving = slices.DeleteFunc(g.leaving, func(c *conn) bool {
		if !c.windDown(now) {
			return false
		}
		g.empty() // some providers drop a queue pair's completions with it, and the buffers that they name
		c.destroy()
		delete(g.conns, c.qp.Number)
		return true
	})
	if len(g.leaving) < before {
		g.empty() // others keep them, and the number may be used again
	}
}

func (g *cqGroup) empty() {
	for {
		found, err := g.cq.Poll(g.completions[:])
		if err != nil {
			for _, c := range g.conns {
				c.mu.Lock()
				c.fail(err)
				c.mu.Unlock()
			}
		}
		for i := range found {
			wc := &found[i]
			if c := g.conns[wc.QP]; c != nil {
				c.complete(wc)
			} else if wc.ID&receiveID != 0 {
				g.driver.report(g.offer(int(wc.ID &^ receiveID)))
			}
		}
		if len(found) < len(g.completions) {
			return
		}
	}
}

// deliver passes an event to the queue pair that it names, if that is one of this group's.
func (g *cqGroup) deliver(e ibv.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.conns[e.QP]
	if c == nil {
		return
	}
	g.empty() // what arrived before the failure is still good
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.Kind == ibv.LastReceive {
		c.receivesEnded = true
	}
	c.fail(errors.New("the device reports: " + e.Kind.String()))
}

// spareBuffers counts a group's buffers that no connection has a right to. It is a bufferPool.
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
