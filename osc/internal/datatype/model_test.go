package datatype

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/farside/farside/internal/apply"
)

func TestMain(m *testing.M) {
	// Defaults: the command line is parsed later.
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "3000") != nil {
		panic("rapid's flags have changed")
	}
	os.Exit(m.Run())
}

// A model is a type map written out in full, as the standard defines it.
type model struct {
	entries              []entry
	lbMarkers, ubMarkers []int64
	elements             []entry // as entries, but with pairs left whole
}

type entry struct {
	basic apply.Type
	at    int64
}

func predefinedModel(basic apply.Type) model {
	fields, isPair := map[apply.Type][]entry{
		apply.FloatInt:  {{apply.Float32, 0}, {apply.Int32, 4}},
		apply.DoubleInt: {{apply.Float64, 0}, {apply.Int32, 8}},
		apply.LongInt:   {{apply.Int64, 0}, {apply.Int32, 8}},
		apply.TwoInt:    {{apply.Int32, 0}, {apply.Int32, 4}},
		apply.ShortInt:  {{apply.Int16, 0}, {apply.Int32, 4}},
		apply.TwoFloat:  {{apply.Float32, 0}, {apply.Float32, 4}},
		apply.TwoDouble: {{apply.Float64, 0}, {apply.Float64, 8}},

		apply.LongDoubleInt: {{apply.LongDouble, 0}, {apply.Int32, 16}},
	}[basic]
	if !isPair {
		fields = []entry{{basic, 0}}
	}
	return model{entries: fields, elements: []entry{{basic, 0}}}
}

// place appends count consecutive copies of old at offset.
func (m *model) place(old model, offset int64, count int) {
	for i := range int64(count) {
		at := offset + i*old.extent()
		for _, e := range old.entries {
			m.entries = append(m.entries, entry{e.basic, e.at + at})
		}
		for _, e := range old.elements {
			m.elements = append(m.elements, entry{e.basic, e.at + at})
		}
		for j := range old.lbMarkers {
			m.lbMarkers, m.ubMarkers = append(m.lbMarkers, old.lbMarkers[j]+at), append(m.ubMarkers, old.ubMarkers[j]+at)
		}
	}
}

func (m *model) times(count int) (all model) {
	all.place(*m, 0, count)
	return all
}

func (m *model) resize(lb, extent int64) {
	m.lbMarkers, m.ubMarkers = []int64{lb}, []int64{lb + extent}
}

func (m *model) bounds() (lb, ub int64) {
	if len(m.lbMarkers) > 0 {
		return slices.Min(m.lbMarkers), slices.Max(m.ubMarkers)
	}
	lb, ub = span(bytesOf(m.entries))
	align := 1
	for _, e := range m.entries {
		size := e.basic.Size()
		if e.basic == apply.Complex64 || e.basic == apply.Complex128 || e.basic == apply.LongDoubleComplex {
			size /= 2
		}
		align = max(align, size)
	}
	for (ub-lb)%int64(align) != 0 {
		ub++
	}
	return lb, ub
}

func (m *model) extent() int64 {
	lb, ub := m.bounds()
	return ub - lb
}

func (m *model) signature() (types []apply.Type) {
	for _, e := range m.entries {
		if e.basic == apply.Byte {
			e.basic = apply.Uint8
		}
		types = append(types, e.basic)
	}
	return types
}

func bytesOf(entries []entry) (offsets []int64) {
	for _, e := range entries {
		for i := range int64(e.basic.Trimmed().Size()) {
			offsets = append(offsets, e.at+i)
		}
	}
	return offsets
}

func bytesOfRuns(runs []apply.Run) (offsets []int64) {
	for _, r := range runs {
		for i := range r.Count * r.Len {
			offsets = append(offsets, r.Offset+i/r.Len*r.Stride+i%r.Len)
		}
	}
	return offsets
}

func span(offsets []int64) (lo, hi int64) {
	if len(offsets) == 0 {
		return 0, 0
	}
	return slices.Min(offsets), slices.Max(offsets) + 1
}

func repeats(offsets []int64) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(offsets)))) < len(offsets)
}

// A drawer builds a random type and its model side by side.
type drawer struct {
	*rapid.T
	basics []apply.Type
}

func (d drawer) number(lo, hi int) int { return rapid.IntRange(lo, hi).Draw(d.T, "n") }

func (d drawer) count() int { return rapid.SampledFrom([]int{2, 1, 3, 1, 2, 0}).Draw(d.T, "count") }

// offset is in bytes, and usually aligned so that blocks often meet.
func (d drawer) offset() int64 {
	return int64(d.number(-6, 12)) * rapid.SampledFrom([]int64{8, 4, 16, 1}).Draw(d.T, "scale")
}

func (d drawer) must(t *Type, err error) *Type {
	require.NoError(d, err)
	return t
}

func (d drawer) draw(depth int) (*Type, model) {
	if depth == 0 {
		basic := rapid.SampledFrom(d.basics).Draw(d.T, "basic")
		return Predefined(basic), predefinedModel(basic)
	}
	constructors := []func(*Type, model) (*Type, model){
		d.vector, d.resized, d.indexed, d.subarray, d.contiguous,
		func(t *Type, m model) (*Type, model) { return d.structure(t, m, depth-1) },
	}
	return constructors[d.number(0, len(constructors)-1)](d.draw(depth - 1))
}

func (d drawer) contiguous(old *Type, of model) (*Type, model) {
	count := d.count()
	return d.must(Contiguous(count, old)), of.times(count)
}

func (d drawer) resized(old *Type, m model) (*Type, model) {
	lb, extent := d.offset(), d.offset()
	m.resize(lb, extent)
	return d.must(Resized(old, lb, extent)), m
}

func (d drawer) vector(old *Type, of model) (t *Type, m model) {
	count, blockLen, stride := d.count(), d.count(), d.offset()
	if d.number(0, 1) == 0 {
		t = d.must(HVector(count, blockLen, stride, old))
	} else {
		elements := d.number(-3, 5)
		t, stride = d.must(Vector(count, blockLen, elements, old)), int64(elements)*of.extent()
	}
	for i := range int64(count) {
		m.place(of, i*stride, blockLen)
	}
	return t, m
}

func (d drawer) indexed(old *Type, of model) (t *Type, m model) {
	n, inBytes, sameLen, blockLen := d.number(0, 4), d.number(0, 1) == 0, d.number(0, 1) == 0, d.count()
	lens, elements, offsets := make([]int, n), make([]int, n), make([]int64, n)
	for i := range n {
		if lens[i], elements[i], offsets[i] = blockLen, d.number(-3, 9), d.offset(); !sameLen {
			lens[i] = d.count()
		}
		if !inBytes {
			offsets[i] = int64(elements[i]) * of.extent()
		}
		m.place(of, offsets[i], lens[i])
	}
	switch {
	case inBytes && sameLen:
		return d.must(HIndexedBlock(blockLen, offsets, old)), m
	case inBytes:
		return d.must(HIndexed(lens, offsets, old)), m
	case sameLen:
		return d.must(IndexedBlock(blockLen, elements, old)), m
	}
	return d.must(Indexed(lens, elements, old)), m
}

func (d drawer) structure(old *Type, of model, depth int) (t *Type, m model) {
	var lens []int
	var offsets []int64
	var types []*Type
	for i := range d.number(1, 3) {
		lens, offsets, types = append(lens, d.count()), append(offsets, d.offset()), append(types, old)
		m.place(of, offsets[i], lens[i])
		old, of = d.draw(d.number(0, depth))
	}
	return d.must(Struct(lens, offsets, types)), m
}

// subarray visits every element of the array in memory order, and keeps those in the box.
func (d drawer) subarray(old *Type, of model) (t *Type, m model) {
	n, order, total := d.number(1, 3), Order(d.number(1, 2)), 1
	sizes, subsizes, starts := make([]int, n), make([]int, n), make([]int, n)
	for i := range n {
		sizes[i] = d.number(1, 3)
		subsizes[i] = d.number(1, sizes[i])
		starts[i] = d.number(0, sizes[i]-subsizes[i])
		total *= sizes[i]
	}
	t = d.must(Subarray(sizes, subsizes, starts, order, old))
	if order == OrderC {
		slices.Reverse(sizes)
		slices.Reverse(subsizes)
		slices.Reverse(starts)
	}
	for element := range total {
		inside, rest := true, element
		for i, size := range sizes {
			inside = inside && rest%size >= starts[i] && rest%size < starts[i]+subsizes[i]
			rest /= size
		}
		if inside {
			m.place(of, int64(element)*of.extent(), 1)
		}
	}
	m.resize(0, int64(total)*of.extent())
	return t, m
}
