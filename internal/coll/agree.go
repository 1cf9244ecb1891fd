package coll

import (
	"cmp"
	"encoding/binary"
	"fmt"
)

// Barrier returns when every member has called it.
func (g *Group) Barrier(k Kind) error { return g.Agree(k, 0, nil) }

// Agree is a barrier after which every member has the first member's error that is not nil,
// as a [RankError], or else [ErrMismatch] if their values differ.
func (g *Group) Agree(k Kind, value uint64, mine error) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	err = g.agree(signature{kind: k, value: value}, mine)
	g.exit(&err)
	return err
}

func (g *Group) agree(sig signature, mine error) error {
	if mine != nil || !g.oneArea() {
		_, err := g.exchange(sig, contribution{}, nil, mine)
		return err
	}
	identical, err := g.step(&sig)
	if err != nil || identical {
		return err
	}
	if v := g.areaCheck(); !v.passed() {
		return g.resolve(&v, sig, nil)
	}
	return nil
}

// MaxDerive is the most that a member may bring to Derive.
const MaxDerive = slotData - 8

// Derive is Agree on errors and Allgather in one step, and makes a new group of the same members.
// That group is unstaged: it costs little to make, and more to move long data through.
func (g *Group) Derive(k Kind, dst, src []byte, mine error) (_ *Group, err error) {
	if err := g.enter(); err != nil {
		return nil, err
	}
	defer g.exit(&err)
	n := len(src)
	if n > MaxDerive {
		mine = cmp.Or(mine, fmt.Errorf("%w: %d bytes are more than %d", ErrArgument, n, MaxDerive))
	}
	mine = cmp.Or(mine, checkDst(dst, n*len(g.ranks)))

	var areaAt int64
	if mine == nil && g.localRank == 0 && len(g.local) > 1 {
		areaAt, mine = g.pool.NewBlock(areaSize(len(g.local), 0))
	}
	var entry [slotData]byte
	binary.LittleEndian.PutUint64(entry[:], uint64(areaAt))
	copy(entry[8:], src)
	entries, err := g.exchange(signature{kind: k, detail: uint32(n)}, contribution{size: 8 + n, only: everyone}, entry[:], mine)
	if err != nil {
		if areaAt != 0 && g.pool.Healthy() {
			g.pool.DiscardBlock(areaAt)
		}
		return nil, err
	}
	for member := range g.ranks {
		copy(dst[member*n:], entries.value(member)[8:])
	}
	// Only now, since a member that was in another collective has taken no identifier.
	return newGroup(g.pool, g.shape, g.ChildID(), int64(binary.LittleEndian.Uint64(entries.value(g.local[0]))), 0)
}

func checkDst(dst []byte, n int) error {
	if len(dst) < n {
		return fmt.Errorf("%w: the destination has %d bytes, and needs %d", ErrArgument, len(dst), n)
	}
	return nil
}
