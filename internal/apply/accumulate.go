package apply

import (
	"fmt"
	"math"
)

// Accumulate sets target[i] = target[i] op in[i], atomically for each element.
// ownerAddr is the address of target[0] in its owner. Unless fetched is empty
// it receives the previous contents. NoOp ignores in. The three buffers must
// not overlap, and in and fetched must be at least as long as target.
func (g *Guard) Accumulate(op Op, t Type, target []byte, ownerAddr uint64, in, fetched []byte) error {
	// Adding to one uncontended 8-byte word is by far the commonest call.
	s := g.stripeOf(ownerAddr)
	if op != Sum || t != Int64 && t != Uint64 && t != Float64 || len(target) != 8 || ownerAddr%8 != 0 ||
		len(in) < 8 || len(fetched) < 8 && len(fetched) != 0 || !g.tryLock(s) {
		return g.accumulateWord(op, t, target, ownerAddr, in, fetched)
	}
	word, operand := loadWord(target, 8), loadWord(in, 8)
	sum := word + operand
	if t == Float64 {
		a, b := math.Float64frombits(word), math.Float64frombits(operand)
		sum = math.Float64bits(canonicalNaN(a+b, a, b))
	}
	storeWord(target, 8, sum)
	s.unlock()
	if len(fetched) != 0 {
		storeWord(fetched, 8, word)
	}
	return nil
}

func (g *Guard) accumulateChecked(op Op, t Type, target []byte, ownerAddr uint64, in, fetched []byte) error {
	if !wellFormed(op, t, len(target)) {
		return malformed(op, t, len(target))
	}
	o := operands{in, fetched}
	if !o.cover(op, len(target)) {
		return o.tooShort(len(target))
	}
	return g.accumulate(op, t, target, ownerAddr, &o, 0)
}

// operands are the packed buffers at the origin's end of an accumulate.
type operands struct{ in, fetched []byte }

func (o *operands) cover(op Op, bytes int) bool {
	return (op == NoOp || len(o.in) >= bytes) && (len(o.fetched) == 0 || len(o.fetched) >= bytes)
}

func (o *operands) tooShort(bytes int) error {
	return fmt.Errorf("%w: a target of %d bytes, with %d of operands and %d for the result",
		ErrLength, bytes, len(o.in), len(o.fetched))
}

// update accumulates into target, whose stripes are held, from offset at of the operands.
func (o *operands) update(op Op, t Type, target []byte, at int) {
	end := at + len(target)
	if len(o.fetched) != 0 {
		copyElements(t, o.fetched[at:end], target)
	}
	if op != NoOp {
		combine(op, t, target, target, o.in[at:end])
	}
}

// accumulate goes through target a span at a time. An element that straddles
// two spans has a turn of its own, with both stripes.
func (g *Guard) accumulate(op Op, t Type, target []byte, ownerAddr uint64, o *operands, at int) error {
	size := t.Size()
	for len(target) > 0 {
		n := max(wholeElements(min(len(target), spanRoom(ownerAddr)), size), size)
		h, err := g.lockRange(ownerAddr, n)
		if err != nil {
			return err
		}
		o.update(op, t, target[:n], at)
		h.unlock()
		target, ownerAddr, at = target[n:], ownerAddr+uint64(n), at+n
	}
	return nil
}

// CompareSwap stores replacement in target if target equals old, atomically,
// and unless fetched is empty puts the previous contents there. The buffers have
// one length: 1, 2, 4 or 8 bytes. fetched may be the same as old or replacement.
func (g *Guard) CompareSwap(target []byte, ownerAddr uint64, old, replacement, fetched []byte) error {
	n := len(target)
	if n == 0 || n > 8 || n&(n-1) != 0 || len(old) < n || len(replacement) < n || len(fetched) != 0 && len(fetched) < n {
		return fmt.Errorf("%w: compare-and-swap on %d bytes, with operands of %d and %d and a result of %d",
			ErrLength, n, len(old), len(replacement), len(fetched))
	}
	h := held{first: g.stripeOf(ownerAddr)}
	if n > spanRoom(ownerAddr) || !g.tryLock(h.first) {
		var err error
		if h, err = g.lockRange(ownerAddr, n); err != nil {
			return err
		}
	}
	prev := loadWord(target, n)
	if prev == loadWord(old, n) {
		storeWord(target, n, loadWord(replacement, n))
	}
	h.unlock()
	if len(fetched) != 0 {
		storeWord(fetched, n, prev)
	}
	return nil
}
