package osc

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
)

func (c *Comm) collective(call string, run func(g *coll.Group) error) error {
	g, err := c.enter()
	if err == nil {
		defer c.leave()
		err = run(g)
	}
	return failed(call, c.rank, err)
}

// Barrier returns when every rank has called it. It completes no operation on a window.
func (c *Comm) Barrier() error {
	return c.collective("Barrier", func(g *coll.Group) error { return g.Barrier(coll.Barrier) })
}

// refuse is a rank's part in a collective for which its arguments are wrong.
// It meets the others, so that they fail too and do not wait.
func refuse(g *coll.Group, mine error) error {
	_ = g.Agree(coll.Barrier, 0, mine)
	return mine
}

// Broadcast copies the root's src to every rank's dst, the root's too. It is collective.
// Every dst has the length of the root's src, and may be that src. Other ranks' src is ignored.
func Broadcast[T any](c *Comm, dst, src []T, root int) error {
	return c.collective("Broadcast", func(g *coll.Group) error {
		element, err := coll.ElementOf[T]()
		if uint(root) >= uint(c.size) {
			err = cmp.Or(err, faultf(ErrRoot, "there is no rank %d among %d", root, c.size))
		} else if root == c.rank && len(src) != len(dst) {
			err = cmp.Or(err, faultf(ErrCount, "src has %d elements and dst %d", len(src), len(dst)))
		}
		if err != nil {
			return refuse(g, err)
		}
		return g.BroadcastOf(element, apply.Bytes(dst), apply.Bytes(src), root)
	})
}

// Allgather fills the front of dst with every rank's src, in rank order. It is collective,
// and every src has the same length.
func Allgather[T any](c *Comm, dst, src []T) error {
	return c.collective("Allgather", func(g *coll.Group) error {
		element, err := coll.ElementOf[T]()
		if len(dst)/c.size < len(src) {
			err = cmp.Or(err, faultf(ErrTruncate, "dst has %d elements, for %d from each of %d ranks", len(dst), len(src), c.size))
		}
		if err != nil {
			return refuse(g, err)
		}
		return g.AllgatherOf(element, apply.Bytes(dst), apply.Bytes(src))
	})
}
