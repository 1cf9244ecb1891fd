package datatype

import (
	"fmt"

	"github.com/farside/farside/internal/apply"
)

// MaxRuns is the most runs that a type, or several elements of one, may need.
// Evenly spaced blocks of one length are one run, however many. Otherwise each
// copy of a type counts as all of its runs, before neighbours are merged.
const MaxRuns = 1 << 24

// appendRepeated appends count copies of element, at least one, the i-th moved
// by offset+i*stride. The caller has checked that no offset overflows.
func appendRepeated(runs, element []apply.Run, offset, count, stride int64) ([]apply.Run, error) {
	if len(element) == 0 {
		return runs, nil
	}
	var scratch [3]apply.Run
	if whole := appendClosedForm(scratch[:0], element, count, stride); len(whole) > 0 {
		element, count = whole, 1
	}
	if room := int64(MaxRuns - len(runs)); count > room || count*int64(len(element)) > room {
		return runs, fmt.Errorf("%w: %d copies of %d runs exceed the limit of %d runs",
			ErrTooManyRuns, count, len(element), MaxRuns)
	}
	for i := range count {
		for _, r := range element {
			r.Offset += offset + i*stride
			runs = appendMerged(runs, r)
		}
	}
	return runs, nil
}

// appendClosedForm appends count copies of element if a few runs can describe
// any number of them, and otherwise nothing.
func appendClosedForm(runs, element []apply.Run, count, stride int64) []apply.Run {
	first, last := element[0], element[len(element)-1]
	switch {
	case count == 1:
	case len(element) == 1 && first.Count == 1:
		return append(runs, apply.Run{Offset: first.Offset, Len: first.Len, Stride: stride, Count: count})
	case len(element) == 1 && first.Offset+stride-lastBlock(first) == first.Stride:
		first.Count *= count // each copy carries on where the one before stopped
		return append(runs, first)
	case len(element) == 2 && first.Count == 1 && last.Count == 1 && last.Offset+last.Len == first.Offset+stride:
		// A struct with one hole: the end of each copy meets the start of the next.
		seams := apply.Run{Offset: last.Offset, Len: last.Len + first.Len, Stride: stride, Count: count - 1}
		last.Offset += (count - 1) * stride
		return append(runs, first, seams, last)
	case len(element) == 1 && first.Count == 2 && lastBlock(first)+first.Len == first.Offset+stride:
		halves := [2]apply.Run{block(first.Offset, first.Len), block(lastBlock(first), first.Len)}
		return appendClosedForm(runs, halves[:], count, stride)
	}
	return runs
}

func block(offset, length int64) apply.Run { return apply.Run{Offset: offset, Len: length, Count: 1} }

func lastBlock(r apply.Run) int64 { return r.Offset + (r.Count-1)*r.Stride }

// appendMerged appends r, joined to the runs before it where it continues them.
// Runs stay normal: a single block has no stride, and several are not adjacent.
func appendMerged(runs []apply.Run, r apply.Run) []apply.Run {
	if r.Count == 1 || r.Stride == r.Len {
		r = block(r.Offset, r.Len*r.Count)
	}
	for len(runs) > 0 {
		prev := &runs[len(runs)-1]
		step := r.Offset - lastBlock(*prev)
		switch {
		case step == prev.Len && r.Count == 1:
			r = block(lastBlock(*prev), prev.Len+r.Len)
			if prev.Count--; prev.Count == 0 {
				runs = runs[:len(runs)-1]
			} else if prev.Count == 1 {
				prev.Stride = 0
			}
		case r.Len == prev.Len && (prev.Count == 1 || prev.Stride == step) && (r.Count == 1 || r.Stride == step):
			prev.Stride, prev.Count = step, prev.Count+r.Count
			return runs
		default:
			return append(runs, r)
		}
	}
	return append(runs, r)
}
