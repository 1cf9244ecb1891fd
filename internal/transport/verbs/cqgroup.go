//go:build cgo

package verbs

import (
	"errors"
	"slices"
	"sync"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const firstSlots = 16

// A cqGroup is the queue pairs that share a completion queue. That cannot be relied on to grow, and overfilling it is fatal,
// so it is made for the worst that a fixed number of slots can do, and a driver adds groups as it gains queue pairs.
type cqGroup struct {
	driver *driver
	slots  int
	cq     ibv.CQ

	mu          sync.Mutex
	pairs       map[uint32]*queuePair // by number; nil once the group is closed
	completions [64]ibv.Completion
}

// addGroup doubles the room for queue pairs, or adds as much as the device and the memory limit allow.
func (d *driver) addGroup() (*cqGroup, error) {
	groups := *d.groups.Load()
	// Every request counts, since a failure completes unsignalled ones too.
	completions := func(slots int) int { return slots*d.depth + d.receives.most }
	slots := firstSlots << min(len(groups), 4)
	for slots > 1 && completions(slots) > d.device.Completions {
		slots /= 2
	}
	cq, err := d.domain.NewCQ(completions(slots))
	for ; err != nil && slots > 1; cq, err = d.domain.NewCQ(completions(slots)) {
		slots /= 2
	}
	if err != nil {
		return nil, explainQueue(err)
	}
	g := &cqGroup{driver: d, slots: slots, cq: cq, pairs: map[uint32]*queuePair{}}
	d.groups.Store(new(append(slices.Clip(groups), g)))
	d.waker.kick() // a sleeper has not asked this group for notices
	return g, nil
}

// makePair makes a queue pair in the first group that has room. The caller has the budget's lock.
func (d *driver) makePair(l *link) (_ *queuePair, err error) {
	var g *cqGroup
	groups := *d.groups.Load()
	if i := slices.IndexFunc(groups, (*cqGroup).hasRoom); i >= 0 {
		g = groups[i]
	} else if g, err = d.addGroup(); err != nil {
		return nil, err
	}
	qp := &queuePair{link: l, group: g}
	if qp.QP, err = d.domain.NewQP(g.cq, d.receives.srq, d.depth); err != nil {
		return nil, explainQueue(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pairs[qp.Number] = qp
	return qp, nil
}

func (g *cqGroup) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pairs = nil
	g.driver.report(g.cq.Close())
}

func (g *cqGroup) hasRoom() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.pairs) < g.slots
}

// reap hands every completion to its link.
func (g *cqGroup) reap() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pairs != nil {
		g.empty()
	}
}

// destroy ends a queue pair, and calls gone before anything else can complete.
func (g *cqGroup) destroy(qp *queuePair, gone func()) {
	g.driver.events.Lock()
	defer g.driver.events.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.empty() // some providers drop a queue pair's completions with it, and the buffers that they name
	qp.link.mu.Lock()
	g.driver.report(qp.Close())
	gone()
	qp.link.mu.Unlock()
	delete(g.pairs, qp.Number)
	g.empty() // others keep them, and the number may be used again
}

func (g *cqGroup) empty() {
	for {
		found, err := g.cq.Poll(g.completions[:])
		if err != nil {
			g.driver.failAll(err)
		}
		for i := range found {
			wc := &found[i]
			if qp := g.pairs[wc.QP]; qp != nil {
				qp.link.complete(wc)
			} else if wc.ID&receiveID != 0 {
				g.driver.report(g.driver.receives.post(int(wc.ID &^ receiveID)))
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
	qp := g.pairs[e.QP]
	if qp == nil {
		return
	}
	g.empty() // what arrived before the failure is still good
	l := qp.link
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.qp != qp:
	case e.Kind == ibv.LastReceive:
		qp.receivesEnded = true
		l.halt()
	case e.Kind == ibv.QPAccessError: // the peer used a key that is revoked
		l.halt()
	default:
		l.fail(errors.New("the device reports: " + e.Kind.String()))
	}
}
