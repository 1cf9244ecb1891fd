package coll

import (
	"fmt"
	"math/bits"
)

// scatterFrom is the size, for each member, from which a broadcast is limited by bandwidth.
const scatterFrom = 16 << 10

// Broadcast copies the root's src into every member's dst, the root's too. All pass one length as dst.
// Other members' src is not looked at.
func (g *Group) Broadcast(dst, src []byte, root int) error {
	return g.BroadcastOf(Untyped, dst, src, root)
}

// BroadcastOf is Broadcast that also compares the members' elements.
func (g *Group) BroadcastOf(e Element, dst, src []byte, root int) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit(&err)
	var mine error
	if root < 0 || root >= len(g.ranks) {
		mine = fmt.Errorf("%w: root %d of %d", ErrArgument, root, len(g.ranks))
	} else if root == g.me {
		mine = checkDst(dst, len(src))
		dst = dst[:min(len(src), len(dst))]
	}
	g.usesForBroadcast(dst, src, root)
	sig := signature{kind: kindBroadcast, element: e, detail: uint32(root), value: uint64(len(dst))}
	if g.isShort(len(dst)) {
		return g.broadcastShort(sig, dst, src, root, mine)
	}
	if err := g.agree(sig, mine); err != nil {
		return err
	}
	if root == g.me {
		move(dst, src)
	}
	if g.staged() {
		return g.broadcastStaged(dst, root)
	}
	held := offStack(dst)
	defer copyBack(dst, held)
	return g.broadcastLong(held, root)
}

func (g *Group) broadcastShort(sig signature, dst, src []byte, root int, mine error) error {
	if mine == nil && g.oneArea() {
		if root == g.me {
			copy(g.postBuffer(len(dst)), src)
		}
		err := g.agree(sig, nil)
		if err == nil {
			copy(dst, g.posted(root, len(dst)))
		}
		return err
	}
	f, err := g.exchange(sig, contribution{size: len(dst), only: root}, src, mine)
	if err == nil && len(dst) > 0 {
		copy(dst, f.value(0))
	}
	return err
}

func (g *Group) broadcastStaged(data []byte, root int) error {
	for len(data) > 0 {
		n := min(len(data), g.area.stage)
		if root == g.me {
			move(g.postBuffer(n), data[:n])
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		if root != g.me {
			move(data, g.posted(root, n))
		}
		data = data[n:]
	}
	return nil
}

// broadcastLong sends down a binomial tree. Very long data is only scattered that way, and then
// passed round a ring, so that no member sends it more than twice.
func (g *Group) broadcastLong(data []byte, root int) error {
	n := len(g.ranks)
	me := (g.me - root + n) % n
	scatter := n > 2 && len(data) >= n*scatterFrom
	blocks := func(first, end int) []byte {
		if !scatter {
			return data
		}
		return data[first*(len(data)/n) : min(end, n)*(len(data)/n)+len(data)%n*(min(end, n)/n)]
	}
	span := 1 << bits.Len(uint(n-1))
	if me != 0 {
		span = me & -me
		if err := g.sendRecv(0, nil, (g.me-span+n)%n, blocks(me, me+span)); err != nil {
			return err
		}
	}
	for span /= 2; span > 0; span /= 2 {
		if me+span < n {
			if err := g.sendRecv((g.me+span)%n, blocks(me+span, me+2*span), 0, nil); err != nil {
				return err
			}
		}
	}
	if !scatter {
		return nil
	}
	return g.ring(func(member int) []byte {
		place := (member - root + n) % n
		return blocks(place, place+1)
	})
}

// ring gives every member every block, given its own.
func (g *Group) ring(block func(member int) []byte) error {
	n := len(g.ranks)
	for step := range n - 1 {
		out, in := (g.me-step+n)%n, (g.me-step-1+n)%n
		if err := g.sendRecv((g.me+1)%n, block(out), (g.me-1+n)%n, block(in)); err != nil {
			return err
		}
	}
	return nil
}
