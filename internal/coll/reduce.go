package coll

import (
	"fmt"
	"math/bits"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// block is how much of a vector is combined at a time, so that it stays in the nearest cache.
func (r Reduction) block() int { return max(8<<10/r.Size, 1) * r.Size }

func (r Reduction) signature(k Kind, src []byte) signature {
	return signature{kind: k, op: r.Op, element: r.Element, detail: uint32(r.Size), value: uint64(len(src))}
}

func (r Reduction) check(dst, src []byte) error {
	if r.Size <= 0 || len(src)%r.Size != 0 || r.Apply == nil {
		return fmt.Errorf("%w: %d bytes in elements of %d, or no operation", ErrArgument, len(src), r.Size)
	}
	return checkDst(dst, len(src))
}

// Reduce gives every member, in dst, the combination of all members' src. dst may be src.
// The result is the same to the bit on every member, and for every placement.
func (g *Group) Reduce(dst, src []byte, r Reduction) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit(&err)
	g.uses(dst[:min(len(dst), len(src))], src)
	sig, mine := r.signature(kindReduce, src), r.check(dst, src)
	if g.isShort(len(src)) {
		return g.reduceShort(sig, dst, src, r, mine)
	}
	if err := g.agree(sig, mine); err != nil {
		return err
	}
	dst = dst[:len(src)]
	out, in := offStack(dst), offStack(src)
	defer copyBack(dst, out)
	if overlap(out, in) {
		move(out, in)
		in = out
	}
	if g.staged() && r.Size <= g.area.stage {
		return g.reduceStaged(out, in, r)
	}
	return g.reduceLong(out, in, r)
}

func (g *Group) reduceShort(sig signature, dst, src []byte, r Reduction, mine error) error {
	n := len(src)
	if mine != nil || n == 0 || !g.oneArea() {
		f, err := g.exchange(sig, contribution{size: n, only: everyone, apply: r.Apply}, src, mine)
		if err == nil && n > 0 {
			copy(dst, f.value(0))
		}
		return err
	}
	copy(g.postBuffer(n), src)
	if err := g.agree(sig, nil); err != nil {
		return err
	}
	copy(dst, g.combine(n, r, func(member int) []byte { return g.posted(member, n) }))
	return nil
}

// reduceStaged has each member combine one slice of each piece of the vector, and post the result.
func (g *Group) reduceStaged(dst, src []byte, r Reduction) error {
	sources, err := g.mapSources(src)
	if err != nil {
		return err
	}
	members := len(g.ranks)
	for done, n := 0, 0; done < len(src); done += n {
		n = min(len(src)-done, g.area.stage/r.Size*r.Size)
		in, out := src[done:][:n], dst[done:][:n]
		bound := func(member int) int { return n / r.Size * member / members * r.Size }
		lo, hi := bound(g.me), bound(g.me+1)
		if sources == nil {
			move(g.postBuffer(n), in[:lo])
			move(g.postBuffer(n)[hi:], in[hi:])
			if err := g.stepAgain(); err != nil {
				return err
			}
		}
		for at, block := lo, r.block(); at < hi; at += block {
			result := g.combine(min(block, hi-at), r, func(member int) []byte {
				switch {
				case member == g.me:
					return in[at:]
				case sources != nil:
					return sources[member][done+at:]
				default:
					return g.posted(member, n)[at:]
				}
			})
			move(g.postBuffer(n)[at:], result)
			move(out[at:], result)
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		for member := range members {
			if member != g.me {
				move(out[bound(member):], g.posted(member, n)[bound(member):bound(member+1)])
			}
		}
	}
	return nil
}

// combine reduces the first n bytes of every member's input by the one tree, and returns the
// result in the group's scratch memory. It keeps a stack of the subtrees that still lack their right sibling.
func (g *Group) combine(n int, r Reduction, input func(member int) []byte) []byte {
	width, pairs := fold(len(g.ranks))
	stride := (n + nodeHeader - 1) &^ (nodeHeader - 1)
	stack, top := g.scratchBytes(stride*bits.Len(uint(width))), -stride
	for leaf := range width {
		member := unfold(leaf, pairs)
		value := input(member)[:n]
		if leaf < pairs || leaf&1 == 0 {
			top += stride
			copy(stack[top:], value)
			value = nil
		}
		if leaf < pairs {
			r.Apply(stack[top:][:n], input(member + 1)[:n])
		}
		for joins := leaf; joins&1 != 0; joins >>= 1 {
			if value == nil {
				value, top = stack[top:][:n], top-stride
			}
			r.Apply(stack[top:][:n], value)
			value = nil
		}
	}
	return stack[:n]
}

// mapSources returns every member's src, to be read where it lies, or nil if they have to be staged.
// In a large group that would have every member map every other.
func (g *Group) mapSources(src []byte) ([][]byte, error) {
	const fewMembers = 16
	if len(g.ranks) > fewMembers || len(src) < g.area.stage/2 {
		return nil, nil
	}
	mine := g.pool.Locate(src)
	size := len(apply.BytesOf(&mine))
	copy(g.postBuffer(size), apply.BytesOf(&mine))
	if err := g.stepAgain(); err != nil {
		return nil, err
	}
	places := make([]engine.Descriptor, len(g.ranks))
	for member := range places {
		if copy(apply.BytesOf(&places[member]), g.posted(member, size)); places[member].Segment == 0 {
			return nil, nil
		}
	}
	sources := make([][]byte, len(places))
	for member, place := range places {
		var remote engine.Remote
		var err error
		remote.Init(g.pool, g.ranks[member], place)
		if sources[member], err = remote.Bytes(0, int64(len(src))); err != nil {
			return nil, abortUnlessLost(g.pool, err)
		}
	}
	return sources, nil
}
