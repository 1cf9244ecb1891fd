package coll

import (
	"fmt"

	"github.com/farside/farside/internal/apply"
)

// An extent is what a member tells another before an AllToAllV. In elements, it is the place of that
// one's block among all of the sender's, end to end, and the length of them all.
type extent struct{ start, count, total int }

// AllToAllV sends src[j] to member j, and returns what each member sent to this one, in one new array.
// T is pointer-free. The members exchange extents, and then the blocks that are not empty.
func AllToAllV[T any](g *Group, e Element, src [][]T) (dst [][]T, err error) {
	if err := g.enter(); err != nil {
		return nil, err
	}
	defer g.exit(&err)
	n, size := len(g.ranks), len(apply.BytesOf(new(T)))
	var mine error
	if len(src) != n {
		mine = fmt.Errorf("%w: src has %d slices, and needs one for each of %d ranks", ErrArgument, len(src), n)
	}
	if err := g.agree(signature{kind: kindAllToAllV, element: e, detail: uint32(size)}, mine); err != nil {
		return nil, err
	}
	extents, total := make([]extent, 2*n), 0
	sent, received := extents[:n], extents[n:]
	for i := range n {
		to := (g.me + 1 + i) % n // so that the members start on different receivers, and end with their own
		sent[to], total = extent{start: total, count: len(src[to])}, total+len(src[to])
	}
	for to := range sent {
		sent[to].total = total - len(src[g.me])
	}
	if err := g.allToAll(apply.Bytes(received), apply.Bytes(sent)); err != nil {
		return nil, err
	}
	total = 0
	for _, x := range received {
		total += x.count
	}
	all, blocks := make([]T, total), make([][]byte, 2*n)
	dst = make([][]T, n)
	for member, x := range received {
		dst[member], all = all[:x.count:x.count], all[x.count:]
		blocks[member], blocks[n+member] = apply.Bytes(dst[member]), offStack(apply.Bytes(src[member]))
	}
	copy(dst[g.me], src[g.me])
	if g.staged() {
		return dst, g.allToAllVStaged(blocks[:n], blocks[n:], sent, received, size)
	}
	return dst, g.pairwise(func(to, from int) (out, in []byte) { return blocks[n+to], blocks[from] })
}

// allToAllVStaged streams each member's blocks through its stage, end to end. So the steps are as
// many as the largest sender needs, however unevenly it divides its data.
func (g *Group) allToAllVStaged(in, out [][]byte, sent, received []extent, size int) error {
	longest := 0
	for _, x := range received {
		longest = max(longest, x.total*size)
	}
	for done := 0; done < longest; done += g.area.stage {
		n := min(longest-done, g.area.stage)
		for to, x := range sent {
			if piece, staged := intersect(out[to], x.start*size, g.postBuffer(n), done); to != g.me {
				move(staged, piece)
			}
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		for from, x := range received {
			if piece, staged := intersect(in[from], x.start*size, g.posted(from, n), done); from != g.me {
				move(piece, staged)
			}
		}
	}
	return nil
}

// intersect returns the parts of a and b that cover the same bytes of a stream in which they start at those offsets.
func intersect(a []byte, aStart int, b []byte, bStart int) (ofA, ofB []byte) {
	lo, hi := max(aStart, bStart), min(aStart+len(a), bStart+len(b))
	if lo >= hi {
		return nil, nil
	}
	return a[lo-aStart : hi-aStart], b[lo-bStart : hi-bStart]
}
