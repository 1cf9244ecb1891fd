package coll

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// eagerLimit is the most that is sent before the receiver has said where it goes.
const eagerLimit = 16 << 10

// sendPieces sends head and body in as many messages as they need.
func (g *Group) sendPieces(to int, head, body []byte) error {
	for {
		n := min(len(body), engine.MaxMessage-len(head))
		if err := g.ctx.Send(g.ranks[to], g.id, head, body[:n]); err != nil || n == len(body) {
			return err
		}
		head, body = nil, body[n:]
	}
}

func (g *Group) receive(from int) ([]byte, error) {
	g.wait.Event, g.wait.Dependency.Ranks = nil, g.ranks[from:][:1]
	message, err := g.pool.Receive(&g.wait, g.ranks[from], g.id)
	if err != nil {
		return nil, g.waitFailed(err)
	}
	return message, nil
}

// sendRecv sends out to one member while it fills in from another. Both ends know each length,
// and an empty buffer takes no message. Long data is put straight into its place.
func (g *Group) sendRecv(to int, out []byte, from int, in []byte) (err error) {
	if len(in) > eagerLimit {
		region := g.pool.ExposeServed(in)
		defer region.Close()
		place := region.Descriptor()
		if g.pool.Survives() {
			place.Segment = 0 // a peer that maps the buffer could not be stopped after an error
		}
		if err := g.sendPieces(from, nil, apply.BytesOf(&place)); err != nil {
			return err
		}
	}
	if len(out) > eagerLimit {
		defer func() { err = cmp.Or(g.ctx.FlushLocal(g.ranks[to]), err) }()
		err = g.putTo(to, out)
	} else if len(out) > 0 {
		err = g.sendPieces(to, nil, out)
	}
	if err != nil || len(in) == 0 {
		return err
	}
	message, err := g.receive(from)
	copy(in, message)
	return err
}

func (g *Group) putTo(to int, out []byte) error {
	message, err := g.receive(to)
	if err != nil {
		return err
	}
	var place engine.Descriptor
	var remote engine.Remote
	copy(apply.BytesOf(&place), message)
	remote.Init(g.pool, g.ranks[to], place)
	if err := g.ctx.StartPut(&remote, 0, out, nil); err != nil {
		return err
	}
	return g.sendPieces(to, nil, nil)
}

// offStack returns a buffer that stays where it is, and lets the caller's seem not to escape:
// the same memory, or a copy if that is on the stack. copyBack copies it back.
func offStack(b []byte) []byte {
	if sys.OnStack(b) {
		return append([]byte(nil), b...)
	}
	return sys.Unescaped(b)
}

func copyBack(b, held []byte) {
	if sys.Address(b) != sys.Address(held) {
		copy(b, held)
	}
}

func overlap(a, b []byte) bool {
	return sys.Address(a) < sys.Address(b)+uint64(len(b)) && sys.Address(b) < sys.Address(a)+uint64(len(a))
}

// move is a copy that skips a buffer which is in place already.
func move(dst, src []byte) {
	if sys.Address(dst) != sys.Address(src) {
		apply.Copy(dst, src)
	}
}
