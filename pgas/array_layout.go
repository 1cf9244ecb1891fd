package pgas

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/engine"
)

// A distribution says where each element of an array lies.
//
// The PEs form a grid, numbered in row-major order, and those beyond it own nothing. Each axis of the array
// is cut into blocks, which are dealt in turn to the grid's parts along it. One block of each axis makes a
// block of the array. A PE stores its blocks one after another in row-major order, each in row-major order
// itself, with its ghost cells around it.
type distribution []axis

type axis struct {
	length, parts int
	cycle         int   // the length of a block if the axis is block-cyclic, or else 0
	bounds        []int // otherwise part p has one block, perhaps empty, from bounds[p] to bounds[p+1]
	ghost         int
	periodic      bool
	stored        []int // by part: the length of all its blocks, with their ghost cells
}

// blockOf returns the number of the block that holds an index.
func (x *axis) blockOf(i int) int {
	if x.cycle != 0 {
		return i / x.cycle
	}
	return sort.SearchInts(x.bounds[1:], i+1)
}

func (x *axis) blocks() int {
	if x.cycle != 0 {
		return (x.length + x.cycle - 1) / x.cycle
	}
	return x.parts
}

func (x *axis) span(block int) (lo, hi int) {
	if x.cycle != 0 {
		return block * x.cycle, min((block+1)*x.cycle, x.length)
	}
	return x.bounds[block], x.bounds[block+1]
}

// deal returns the part that has a block, and how many it has before that one.
func (x *axis) deal(block int) (part, earlier int) {
	if block < x.parts {
		return block, 0
	}
	return block % x.parts, block / x.parts
}

// A position is the place of an element in its owner's memory, worked out one axis at a time.
type position struct {
	pe     int
	block  int // where the block starts
	volume int // of the block, with its ghost cells
	within int // the element's offset in the block
}

var noAxes = position{volume: 1}

// along returns p with one more axis, on which the element has index i in a block.
func (p position) along(x *axis, block, i int) position {
	part, earlier := x.deal(block)
	lo, hi := x.span(block)
	room := hi - lo + 2*x.ghost
	return position{
		pe:     p.pe*x.parts + part,
		block:  p.block*x.stored[part] + p.volume*earlier*(x.cycle+2*x.ghost),
		volume: p.volume * room,
		within: p.within*room + x.ghost + i - lo,
	}
}

func (p position) offset() int { return p.block + p.within }

func (d distribution) locate(index []int) position {
	p := noAxes
	for dim, i := range index {
		p = p.along(&d[dim], d[dim].blockOf(i), i)
	}
	return p
}

// partsOf returns a PE's place in the grid, if it has one.
func (d distribution) partsOf(pe int) (parts []int, ok bool) {
	parts = make([]int, len(d))
	for dim, x := range slices.Backward(d) {
		pe, parts[dim] = pe/x.parts, pe%x.parts
	}
	return parts, pe == 0
}

// stored returns how many elements a PE stores.
func (d distribution) stored(pe int) int {
	parts, ok := d.partsOf(pe)
	if !ok {
		return 0
	}
	n := 1
	for dim, part := range parts {
		n *= d[dim].stored[part]
	}
	return n
}

// eachBlock visits a PE's blocks in the order in which it stores them. The box has no ghost cells, and is reused.
func (d distribution) eachBlock(pe int, visit func(p position, b Box) bool) {
	if d.stored(pe) == 0 {
		return
	}
	parts, _ := d.partsOf(pe)
	b := newBox(len(d))
	var from func(dim int, p position) bool
	from = func(dim int, p position) bool {
		if dim == len(d) {
			return visit(p, b)
		}
		x := &d[dim]
		for block := parts[dim]; block < x.blocks(); block += x.parts {
			b.Lo[dim], b.Hi[dim] = x.span(block)
			if !from(dim+1, p.along(x, block, b.Lo[dim])) {
				return false
			}
		}
		return true
	}
	from(0, noAxes)
}

func (d distribution) withGhosts(b Box) Box {
	wide := newBox(len(d))
	for dim := range d {
		wide.Lo[dim], wide.Hi[dim] = b.Lo[dim]-d[dim].ghost, b.Hi[dim]+d[dim].ghost
	}
	return wide
}

// maxBytes leaves room for the sums of offsets that no machine has memory for anyway.
const maxBytes = math.MaxInt >> 2

// distribute lays out an array of elements of that size on some PEs.
func distribute(shape []int, size, pes int, o arrayOptions) (distribution, error) {
	if slices.ContainsFunc(shape, func(n int) bool { return n < 0 }) {
		return nil, agree.Invalid("the shape %v has a negative length", shape)
	}
	if err := o.fit(len(shape)); err != nil {
		return nil, err
	}
	grid, err := o.gridFor(shape, pes)
	if err != nil {
		return nil, err
	}
	d, bytes := make(distribution, len(shape)), float64(size)
	for dim, length := range shape {
		x := &d[dim]
		*x = axis{length: length, parts: grid[dim], cycle: min(o.cycles[dim], length), ghost: o.ghosts[dim], periodic: o.periodic[dim]}
		blocks := float64(x.parts)
		if x.cycle != 0 {
			blocks = math.Ceil(float64(length) / float64(x.cycle))
		}
		if bytes *= max(1, float64(length)+2*float64(x.ghost)*blocks); bytes > maxBytes {
			return nil, fmt.Errorf("%w: the shape %v, of elements of %d bytes, is too large to address", engine.ErrNoMemory, shape, size)
		}
		if err := x.cut(o.boundaries[dim]); err != nil {
			return nil, fmt.Errorf("%w in dimension %d", err, dim)
		}
	}
	return d, nil
}

// cut fills in the axis's bounds and what each part stores.
func (x *axis) cut(boundaries []int) error {
	switch {
	case boundaries != nil:
		if x.bounds = slices.Concat([]int{0}, boundaries, []int{x.length}); !slices.IsSorted(x.bounds) {
			return agree.Invalid("the boundaries %v are not in order between 0 and %d", boundaries, x.length)
		}
	case x.cycle == 0:
		for p := range x.parts + 1 {
			x.bounds = append(x.bounds, evenCut(x.length, x.parts, p))
		}
	}
	x.stored = make([]int, x.parts)
	for p := range min(x.parts, x.blocks()) {
		earlier := (x.blocks() - 1 - p) / x.parts
		if lo, hi := x.span(p + earlier*x.parts); lo < hi {
			x.stored[p] = earlier*(x.cycle+2*x.ghost) + hi - lo + 2*x.ghost
		}
	}
	return nil
}

// evenCut returns where a part starts when n things are divided as evenly as can be.
func evenCut(n, parts, part int) int { return part*(n/parts) + min(part, n%parts) }

// String says all that PEs must agree on, as in "8 (cut at [4], ghost width 1) by 3".
func (d distribution) String() string {
	if len(d) == 0 {
		return "no dimensions"
	}
	var axes []string
	for _, x := range d {
		var notes []string
		if x.cycle != 0 {
			notes = append(notes, fmt.Sprintf("blocks of %d dealt to %d", x.cycle, x.parts))
		} else if x.parts > 1 {
			notes = append(notes, fmt.Sprint("cut at ", x.bounds[1:x.parts]))
		}
		if x.ghost != 0 {
			notes = append(notes, fmt.Sprint("ghost width ", x.ghost))
		}
		if x.periodic {
			notes = append(notes, "periodic")
		}
		text := strconv.Itoa(x.length)
		if notes != nil {
			text += " (" + strings.Join(notes, ", ") + ")"
		}
		axes = append(axes, text)
	}
	return strings.Join(axes, " by ")
}
