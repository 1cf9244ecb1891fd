package osc

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/osc/internal/datatype"
)

// A Datatype says where the data of one element lies, and of which basic types it is.
// It is immutable, and needs no commit or free.
type Datatype datatype.Type

func (t *Datatype) inner() *datatype.Type { return (*datatype.Type)(t) }

func predefined(basic apply.Type) *Datatype { return (*Datatype)(datatype.Predefined(basic)) }

// The predefined datatypes. Go's int and uint are Int64 and Uint64.
// Byte is untyped memory, or packed data: in a put or a get it matches any type, and in an accumulate Uint8.
var (
	Int8       = predefined(apply.Int8)
	Int16      = predefined(apply.Int16)
	Int32      = predefined(apply.Int32)
	Int64      = predefined(apply.Int64)
	Uint8      = predefined(apply.Uint8)
	Uint16     = predefined(apply.Uint16)
	Uint32     = predefined(apply.Uint32)
	Uint64     = predefined(apply.Uint64)
	Float32    = predefined(apply.Float32)
	Float64    = predefined(apply.Float64)
	Complex64  = predefined(apply.Complex64)
	Complex128 = predefined(apply.Complex128)
	Bool       = predefined(apply.Bool)
	Byte       = predefined(apply.Byte)
)

// C's long double and its complex type, of 16 and 32 bytes: x87's extended format on amd64, and binary128 on arm64.
// Go has no such types, so give them with [BufAs] or [UnsafeBuf].
var (
	LongDouble        = predefined(apply.LongDouble)
	LongDoubleComplex = predefined(apply.LongDoubleComplex)
)

// The value-index pairs of MaxLoc and MinLoc. A Go struct of just those two fields is one too.
var (
	FloatInt  = predefined(apply.FloatInt)  // float32, int32
	DoubleInt = predefined(apply.DoubleInt) // float64, int32
	LongInt   = predefined(apply.LongInt)   // int64, int32
	TwoInt    = predefined(apply.TwoInt)    // int32, int32
	ShortInt  = predefined(apply.ShortInt)  // int16, int32
	TwoFloat  = predefined(apply.TwoFloat)  // float32, float32
	TwoDouble = predefined(apply.TwoDouble) // float64, float64

	LongDoubleInt = predefined(apply.LongDoubleInt) // LongDouble, int32
)

// Size returns the bytes of data in one element.
func (t *Datatype) Size() int64 { return t.inner().Size() }

// Extent returns the lower bound, and the distance from one element to the next.
func (t *Datatype) Extent() (lb, extent int64) { return t.inner().LB(), t.inner().Extent() }

// TrueExtent returns the offset and length of the least range that holds one element's data.
func (t *Datatype) TrueExtent() (lb, extent int64) { return t.inner().TrueLB(), t.inner().TrueExtent() }

// made turns the results of a constructor into this package's.
func made(t *datatype.Type, err error) (*Datatype, error) {
	return (*Datatype)(t), failed("making a datatype", ProcNull, err)
}

// TypeOf returns the datatype of one T, which holds no pointers. Padding is not part of its data.
func TypeOf[T any]() (*Datatype, error) { return made(datatype.Of[T]()) }

// Contiguous returns count consecutive elements of old.
func Contiguous(count int, old *Datatype) (*Datatype, error) {
	return made(datatype.Contiguous(count, old.inner()))
}

// Vector returns count blocks of blockLen elements of old, whose starts are stride elements apart.
func Vector(count, blockLen, stride int, old *Datatype) (*Datatype, error) {
	return made(datatype.Vector(count, blockLen, stride, old.inner()))
}

// HVector is [Vector] with the stride in bytes.
func HVector(count, blockLen int, stride int64, old *Datatype) (*Datatype, error) {
	return made(datatype.HVector(count, blockLen, stride, old.inner()))
}

// Indexed returns blocks of blockLens[i] elements of old, each starting displacements[i] elements in.
func Indexed(blockLens, displacements []int, old *Datatype) (*Datatype, error) {
	return made(datatype.Indexed(blockLens, displacements, old.inner()))
}

// HIndexed is [Indexed] with the displacements in bytes.
func HIndexed(blockLens []int, displacements []int64, old *Datatype) (*Datatype, error) {
	return made(datatype.HIndexed(blockLens, displacements, old.inner()))
}

// IndexedBlock is [Indexed] with one length for every block.
func IndexedBlock(blockLen int, displacements []int, old *Datatype) (*Datatype, error) {
	return made(datatype.IndexedBlock(blockLen, displacements, old.inner()))
}

// HIndexedBlock is [IndexedBlock] with the displacements in bytes.
func HIndexedBlock(blockLen int, displacements []int64, old *Datatype) (*Datatype, error) {
	return made(datatype.HIndexedBlock(blockLen, displacements, old.inner()))
}

// Struct returns blocks of blockLens[i] elements of types[i], each starting displacements[i] bytes in.
func Struct(blockLens []int, displacements []int64, types []*Datatype) (*Datatype, error) {
	inner := make([]*datatype.Type, len(types))
	for i, t := range types {
		inner[i] = t.inner()
	}
	return made(datatype.Struct(blockLens, displacements, inner))
}

// An Order says which dimension of an array varies fastest in memory.
type Order uint8

// The orders.
const (
	OrderC       = Order(datatype.OrderC)       // the last, as in Go
	OrderFortran = Order(datatype.OrderFortran) // the first
)

// Subarray returns the box of subsizes elements of old whose corner is at starts, in an array of
// the given sizes. Its extent is the whole array's.
func Subarray(sizes, subsizes, starts []int, order Order, old *Datatype) (*Datatype, error) {
	return made(datatype.Subarray(sizes, subsizes, starts, datatype.Order(order), old.inner()))
}

// Resized returns old with another lower bound and extent.
func Resized(old *Datatype, lb, extent int64) (*Datatype, error) {
	return made(datatype.Resized(old.inner(), lb, extent))
}
