package datatype

import "github.com/farside/farside/internal/apply"

// Predefined returns the datatype of one element of basic, always the same
// one, or nil if basic is invalid or trimmed. A pair's size leaves out its padding.
func Predefined(basic apply.Type) *Type {
	if !basic.Valid() {
		return nil
	}
	return predefined[basic]
}

var pairs = [...]struct{ pair, value, index apply.Type }{
	{apply.FloatInt, apply.Float32, apply.Int32},
	{apply.DoubleInt, apply.Float64, apply.Int32},
	{apply.LongInt, apply.Int64, apply.Int32},
	{apply.TwoInt, apply.Int32, apply.Int32},
	{apply.ShortInt, apply.Int16, apply.Int32},
	{apply.TwoFloat, apply.Float32, apply.Float32},
	{apply.TwoDouble, apply.Float64, apply.Float64},
	{apply.LongDoubleInt, apply.LongDouble, apply.Int32},
}

var predefined = func() (table [apply.Types]*Type) {
	for basic := apply.Int8; basic <= apply.Byte; basic++ {
		table[basic] = newScalar(basic)
	}
	table[apply.LongDouble], table[apply.LongDoubleComplex] = newScalar(apply.LongDouble), newScalar(apply.LongDoubleComplex)
	for _, p := range pairs {
		table[p.pair] = newPair(p.pair, table[p.value], table[p.index])
	}
	return table
}()

func newScalar(basic apply.Type) *Type {
	size := int64(basic.Size())
	t := &Type{
		size: size, scalarSize: size, bounds: interval{0, size}, data: interval{0, size}, align: size,
		basic: basic, sig: scalarSignature(basic), runs: []apply.Run{block(0, size)},
	}
	if basic == apply.Complex64 || basic == apply.Complex128 || basic == apply.LongDoubleComplex {
		t.align = size / 2
	}
	return t
}

// newPair builds a pair as the standard defines it: a struct of its two fields.
func newPair(pair apply.Type, value, index *Type) *Type {
	t, err := Struct([]int{1, 1}, []int64{0, max(value.size, index.size)}, []*Type{value, index})
	if err != nil {
		panic(err) // the arguments are constants
	}
	t.basic = pair
	if pair.Trimmed().Padded() {
		t.padded = []apply.Run{block(0, t.Extent())}
	}
	return t
}
