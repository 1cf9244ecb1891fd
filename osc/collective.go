package osc

import (
	"cmp"
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/run"
)

func (c *Comm) collective(call string, body func(g *coll.Group) error) error {
	g, err := c.enter()
	if err == nil {
		defer c.leave()
		err = body(g)
	}
	run.Failed(c.pool, err)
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

// Allreduce combines every rank's src with op, element by element, and gives each rank the result at the start
// of dst, which may be src. It is collective. It takes the types and operations of [Window.Accumulate], but not
// Replace or NoOp. For a given number of ranks, the result has the same bits on every rank and transport.
func Allreduce[T any](c *Comm, dst, src []T, op Op) error {
	return c.collective("Allreduce", func(g *coll.Group) error { return reduce(g, dst, src, op) })
}

// Reduce is [Allreduce] that gives only the root the result. Other ranks' dst is ignored.
func Reduce[T any](c *Comm, dst, src []T, op Op, root int) error {
	return c.collective("Reduce", func(g *coll.Group) error {
		if uint(root) >= uint(c.size) {
			return refuse(g, faultf(ErrRoot, "there is no rank %d among %d", root, c.size))
		}
		roots := []int{root, -root}
		if err := reduce(g, roots, roots, Max); err != nil {
			return err
		}
		if roots[0] != -roots[1] {
			return fmt.Errorf("%w: one has root %d, and another %d", coll.ErrMismatch, -roots[1], roots[0])
		}
		if root != c.rank {
			dst = make([]T, len(src))
		}
		return reduce(g, dst, src, op)
	})
}

func reduce[T any](g *coll.Group, dst, src []T, op Op) error {
	e := elementOf[T]()
	if e.err != nil {
		return refuse(g, e.err)
	}
	basic := e.typeFor(op, 0).Basic()
	switch {
	case op == Replace || op == NoOp:
		return refuse(g, faultf(ErrOp, "%v is no reduction", op))
	case len(dst) < len(src):
		return refuse(g, faultf(ErrTruncate, "src has %d elements and dst %d", len(src), len(dst)))
	}
	if err := op.check(basic, false); err != nil {
		return refuse(g, err)
	}
	return g.Reduce(apply.Bytes(dst), apply.Bytes(src), coll.Reduction{
		Size: basic.Size(), Element: coll.Element(basic), Op: apply.Op(op),
		Apply: func(acc, in []byte) { apply.Reduce(apply.Op(op), basic, acc, in) },
	})
}
