// Package maxtree is an ordered set that finds its first node of at least a given weight in
// logarithmic time. With a length as the weight that is first fit, and with an end it is an interval tree.
package maxtree

// A Node is a member of a [Tree]. Key and Weight must not change while it is one.
type Node[V any] struct {
	Key, Weight int64
	Value       V

	left, right *Node[V]
	heaviest    int64  // the greatest Weight in this subtree
	serial      uint64 // orders equal keys
	priority    uint64 // a parent's is at least its children's
}

// A Tree is a treap ordered by key, then by time of insertion. The zero value is empty.
// It is not safe for concurrent use.
type Tree[V any] struct {
	root   *Node[V]
	serial uint64
}

// Insert adds n, which must not be in any tree.
func (t *Tree[V]) Insert(n *Node[V]) {
	t.serial++
	n.left, n.right, n.serial, n.priority = nil, nil, t.serial, scramble(t.serial)
	before, after := t.root.split(n)
	t.root = join(join(before, n.update()), after)
}

// Delete removes n, which must be in t.
func (t *Tree[V]) Delete(n *Node[V]) {
	t.root = t.root.without(n)
	n.left, n.right = nil, nil
}

// Floor returns the last node whose key is at most key, or nil.
func (t *Tree[V]) Floor(key int64) (last *Node[V]) {
	for n := t.root; n != nil; {
		if n.Key <= key {
			last, n = n, n.right
		} else {
			n = n.left
		}
	}
	return last
}

// Next returns the first node that follows after and weighs at least weight, or nil.
// A nil after means from the start. It may be a node that has since been deleted.
func (t *Tree[V]) Next(after *Node[V], weight int64) *Node[V] { return t.root.next(after, weight) }

func (n *Node[V]) next(after *Node[V], weight int64) *Node[V] {
	for ; n != nil && n.heaviest >= weight; n = n.right {
		if after != nil && !after.precedes(n) {
			continue
		}
		if found := n.left.next(after, weight); found != nil {
			return found
		}
		if n.Weight >= weight {
			return n
		}
	}
	return nil
}

func (n *Node[V]) precedes(m *Node[V]) bool {
	return n.Key < m.Key || n.Key == m.Key && n.serial < m.serial
}

func (n *Node[V]) update() *Node[V] {
	n.heaviest = n.Weight
	if n.left != nil {
		n.heaviest = max(n.heaviest, n.left.heaviest)
	}
	if n.right != nil {
		n.heaviest = max(n.heaviest, n.right.heaviest)
	}
	return n
}

func (n *Node[V]) split(at *Node[V]) (before, after *Node[V]) {
	switch {
	case n == nil:
		return nil, nil
	case n.precedes(at):
		n.right, after = n.right.split(at)
		return n.update(), after
	default:
		before, n.left = n.left.split(at)
		return before, n.update()
	}
}

func (n *Node[V]) without(gone *Node[V]) *Node[V] {
	switch {
	case n == gone:
		return join(n.left, n.right)
	case n.precedes(gone):
		n.right = n.right.without(gone)
	default:
		n.left = n.left.without(gone)
	}
	return n.update()
}

func join[V any](before, after *Node[V]) *Node[V] {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.priority >= after.priority:
		before.right = join(before.right, after)
		return before.update()
	default:
		after.left = join(before, after.left)
		return after.update()
	}
}

// scramble is SplitMix64's output function.
func scramble(x uint64) uint64 {
	x *= 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
