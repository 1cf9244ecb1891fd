package coll

import (
	races "github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/sys"
)

// checked is what the race checker is to be told of the collective that a group is in.
type checked struct {
	dst, src races.Buffer
	receives bool // no other member has to wait for this one
	met      bool // its steps have told the checker already
}

// uses notes the caller's buffers.
func (g *Group) uses(dst, src []byte) {
	if g.began != 0 {
		g.checked.dst = races.Buffer{Address: sys.Address(dst), Size: int64(len(dst)), Written: true}
		g.checked.src = races.Buffer{Address: sys.Address(src), Size: int64(len(src))}
	}
}

// usesForBroadcast is uses for a collective that orders the root before the others, and no more.
func (g *Group) usesForBroadcast(dst, src []byte, root int) {
	switch {
	case g.began == 0:
	case root != g.me:
		g.uses(dst, nil)
		g.checked.receives = true
	case sys.Address(dst) == sys.Address(src):
		g.uses(nil, src)
	default:
		g.uses(dst, src)
	}
}

// stepped follows a step of a held collective, whose result it returns. Operations may come between steps.
func (g *Group) stepped(err error) error {
	if g.began != 0 && err == nil {
		g.checked.met = true
		races.Of(g.pool).Meet(g.id, g.ranks, g.me, true)
	}
	return err
}

func (g *Group) checkExit() {
	if checker := races.Of(g.pool); checker != nil && !g.checked.met {
		checker.Meet(g.id, g.ranks, g.me, !g.checked.receives)
		checker.Used(g.checked.dst, g.checked.src)
	}
}
