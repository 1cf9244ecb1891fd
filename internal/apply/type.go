package apply

import "strconv"

// Type is the type of the elements that an operation works on.
// Its values travel between processes, and zero is invalid.
type Type uint8

// The element types. Those from FloatInt to LongDoubleInt are MPI's value-index pairs, laid
// out as C lays out a struct of the value and then the index.
const (
	Int8 Type = iota + 1
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	Bool
	Byte
	FloatInt  // float32, int32
	DoubleInt // float64, int32, 4 bytes of padding
	LongInt   // int64, int32, 4 bytes of padding
	TwoInt    // int32, int32
	ShortInt  // int16, 2 bytes of padding, int32
	TwoFloat  // float32, float32
	TwoDouble // float64, float64

	// These pairs end with their index, so that none reaches beyond its data. See [Type.Trimmed].
	TrimmedDoubleInt
	TrimmedLongInt
	LongDoubleInt

	LongDouble // C's, in 16 bytes: x87's format on amd64, and binary128 on arm64
	LongDoubleComplex

	// Types is one more than the last.
	Types
)

// typeFacts has a row for every value of Type, so that looking up an invalid
// one needs no check and finds zeros.
var typeFacts = [256]struct {
	size uint8
	ops  opSet
}{
	Int8:       {1, integerOps},
	Int16:      {2, integerOps},
	Int32:      {4, integerOps},
	Int64:      {8, integerOps},
	Uint8:      {1, integerOps},
	Uint16:     {2, integerOps},
	Uint32:     {4, integerOps},
	Uint64:     {8, integerOps},
	Float32:    {4, floatOps},
	Float64:    {8, floatOps},
	Complex64:  {8, complexOps},
	Complex128: {16, complexOps},
	Bool:       {1, boolOps},
	Byte:       {1, byteOps},
	FloatInt:   {8, pairOps},
	DoubleInt:  {16, pairOps},
	LongInt:    {16, pairOps},
	TwoInt:     {8, pairOps},
	ShortInt:   {8, pairOps},
	TwoFloat:   {8, pairOps},
	TwoDouble:  {16, pairOps},

	TrimmedDoubleInt:  {12, pairOps},
	TrimmedLongInt:    {12, pairOps},
	LongDoubleInt:     {longSize + 4, pairOps},
	LongDouble:        {longSize, floatOps},
	LongDoubleComplex: {2 * longSize, complexOps},
}

var typeNames = [...]string{
	Int8: "int8", Int16: "int16", Int32: "int32", Int64: "int64",
	Uint8: "uint8", Uint16: "uint16", Uint32: "uint32", Uint64: "uint64",
	Float32: "float32", Float64: "float64", Complex64: "complex64", Complex128: "complex128",
	Bool: "bool", Byte: "byte",
	FloatInt: "FloatInt", DoubleInt: "DoubleInt", LongInt: "LongInt", TwoInt: "TwoInt",
	ShortInt: "ShortInt", TwoFloat: "TwoFloat", TwoDouble: "TwoDouble",
	TrimmedDoubleInt: "trimmed DoubleInt", TrimmedLongInt: "trimmed LongInt",
	LongDoubleInt: "LongDoubleInt", LongDouble: "LongDouble", LongDoubleComplex: "LongDoubleComplex",
}

// Size returns the bytes that one element occupies, a pair's padding included.
// It is 0 if t is invalid, and at most [MaxSize].
func (t Type) Size() int { return int(typeFacts[t].size) }

// MaxSize is the size of the largest element.
const MaxSize = 2 * longSize

// Trimmed returns t without any padding at its end, which may be another variable or lie outside a window.
// The elements of an array of t are then blocks of a layout.
func (t Type) Trimmed() Type {
	switch t {
	case DoubleInt:
		return TrimmedDoubleInt
	case LongInt:
		return TrimmedLongInt
	}
	return t
}

// wholeElements rounds a number of bytes down to a multiple of size. Most sizes spare it the division.
func wholeElements(bytes, size int) int {
	if size&(size-1) == 0 {
		return bytes & -size
	}
	return bytes - bytes%size
}

// Valid reports whether t is one of the element types.
func (t Type) Valid() bool { return t.Size() != 0 }

// Padded reports whether an element of t has bytes that are not data.
// Reductions never write them.
func (t Type) Padded() bool { return t == DoubleInt || t == LongInt || t == ShortInt }

func (t Type) String() string {
	if !t.Valid() {
		return "Type(" + strconv.Itoa(int(t)) + ")"
	}
	return typeNames[t]
}
