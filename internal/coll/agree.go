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

	areaAt, mine := g.newArea(mine)
	var entry [slotData]byte
	binary.LittleEndian.PutUint64(entry[:], uint64(areaAt))
	copy(entry[8:], src)
	entries, err := g.exchange(signature{kind: k, detail: uint32(n)}, contribution{size: 8 + n, only: everyone}, entry[:], mine)
	if err != nil {
		g.discardArea(areaAt)
		return nil, err
	}
	for member := range g.ranks {
		copy(dst[member*n:], entries.value(member)[8:])
	}
	// Only now, since a member that was in another collective has taken no identifier.
	return newGroup(g.pool, g.shape, g.ChildID(), int64(binary.LittleEndian.Uint64(entries.value(g.local[0]))), 0)
}

// DeriveReduced is Derive that combines the members' values, in order, instead of listing them. So what a member
// receives does not grow with the group. value is one element of at most MaxDerive bytes, and is replaced by the result.
func (g *Group) DeriveReduced(k Kind, value []byte, combine func(acc, in []byte), mine error) (_ *Group, err error) {
	if err := g.enter(); err != nil {
		return nil, err
	}
	defer g.exit(&err)
	n := len(value)
	if n == 0 || n > MaxDerive {
		mine = cmp.Or(mine, fmt.Errorf("%w: %d bytes are not from 1 to %d", ErrArgument, n, MaxDerive))
	}
	areaAt, mine := g.newArea(mine)
	result, err := g.exchange(signature{kind: k, detail: uint32(MaxDerive + 1 + n)}, contribution{size: n, only: everyone, apply: combine}, value, mine)
	if err != nil {
		g.discardArea(areaAt)
		return nil, err
	}
	copy(value, result.value(0))
	if len(g.local) > 1 {
		binary.LittleEndian.PutUint64(g.postBuffer(8), uint64(areaAt))
		if err := g.stepAgain(); err != nil {
			return nil, err
		}
		areaAt = int64(binary.LittleEndian.Uint64(g.posted(0, 8)))
	}
	return newGroup(g.pool, g.shape, g.ChildID(), areaAt, 0)
}

// newArea makes the area of a derived group, if this member is to lead one and has no error so far.
func (g *Group) newArea(mine error) (offset int64, err error) {
	if mine != nil || g.localRank != 0 || len(g.local) == 1 {
		return 0, mine
	}
	return g.pool.NewBlock(areaSize(len(g.local), 0))
}

func (g *Group) discardArea(offset int64) {
	if offset != 0 && g.pool.Healthy() {
		g.pool.DiscardBlock(offset)
	}
}

func checkDst(dst []byte, n int) error {
	if len(dst) < n {
		return fmt.Errorf("%w: the destination has %d bytes, and needs %d", ErrArgument, len(dst), n)
	}
	return nil
}
