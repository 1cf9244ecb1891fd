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
func (g *Group) Agree(k Kind, value uint64, mine error) error {
	if err := g.enter(); err != nil {
		return err
	}
	err := g.agree(claim{kind: k, value: value}, mine)
	g.exit()
	return err
}

func (g *Group) agree(c claim, mine error) error {
	if mine != nil || !g.oneBoard() {
		_, err := g.meet(c, share{}, nil, mine)
		return err
	}
	unanimous, err := g.step(c)
	if err != nil || unanimous {
		return err
	}
	return g.judge(new(g.boardVerdict()), nil)
}

// MaxDerive is the most that a member may bring to Derive.
const MaxDerive = slotData - 8

// Derive is Agree on errors and Allgather in one step, and makes a new group of the same members.
// That group is light: it costs little to make, and more to move long data through.
func (g *Group) Derive(k Kind, dst, src []byte, mine error) (*Group, error) {
	if err := g.enter(); err != nil {
		return nil, err
	}
	defer g.exit()
	n := len(src)
	if n > MaxDerive {
		mine = cmp.Or(mine, fmt.Errorf("%w: %d bytes are more than %d", ErrArgument, n, MaxDerive))
	}
	mine = cmp.Or(mine, needRoom(dst, n*len(g.ranks)))

	var boardAt int64
	if mine == nil && g.seat == 0 && len(g.mates) > 1 {
		boardAt, mine = g.pool.NewBlock(boardSize(len(g.mates), 0))
	}
	var entry [slotData]byte
	binary.LittleEndian.PutUint64(entry[:], uint64(boardAt))
	copy(entry[8:], src)
	entries, err := g.meet(claim{kind: k, detail: uint32(n)}, share{size: 8 + n, only: everyone}, entry[:], mine)
	if err != nil {
		if boardAt != 0 && g.pool.Healthy() {
			g.pool.DiscardBlock(boardAt)
		}
		return nil, err
	}
	for member := range g.ranks {
		copy(dst[member*n:], entries.value(member)[8:])
	}
	// Only now, since a member that was in another collective has taken no identifier.
	return newGroup(g.pool, g.shape, g.ChildID(), int64(binary.LittleEndian.Uint64(entries.value(g.mates[0]))), 0)
}

func needRoom(dst []byte, n int) error {
	if len(dst) < n {
		return fmt.Errorf("%w: the destination has %d bytes, and needs %d", ErrArgument, len(dst), n)
	}
	return nil
}
