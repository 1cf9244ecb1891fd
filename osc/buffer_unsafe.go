package osc

import (
	"cmp"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/datatype"
)

// A Buffer is local memory that an operation reads or fills: some elements of a datatype.
// It refers to that memory, and is no copy. What is wrong with it is reported by the operation.
// The zero Buffer is empty.
type Buffer struct {
	base    unsafe.Pointer
	room    int64 // the bytes from base that may be used, or unbounded
	count   int
	typ     *datatype.Type // if it was given
	element *element       // of the Go slice, if there was one
}

const unbounded = math.MaxInt64

// Buf returns the elements of s, with the datatype of T.
func Buf[T any](s []T) Buffer {
	return Buffer{base: unsafe.Pointer(unsafe.SliceData(s)), room: int64(len(apply.Bytes(s))), count: len(s), element: elementOf[T]()}
}

// Val returns the one element at p.
func Val[T any](p *T) Buffer {
	return Buffer{base: unsafe.Pointer(p), room: int64(unsafe.Sizeof(*p)), count: 1, element: elementOf[T]()}
}

// BufAs returns count elements of type t, laid out from the start of s. Their data must lie inside s.
func BufAs[T any](s []T, count int, t *Datatype) Buffer {
	b := Buf(s)
	if b.count, b.typ = count, t.inner(); t == nil {
		b.element = &untyped
	}
	return b
}

// UnsafeBuf returns count elements of type t, laid out from p, with no check of bounds. Data may lie
// below p. A nil p is MPI_BOTTOM: the type's displacements are then addresses, of memory that does not move.
func UnsafeBuf(p unsafe.Pointer, count int, t *Datatype) Buffer {
	if t == nil {
		return Buffer{element: &untyped}
	}
	return Buffer{base: p, room: unbounded, count: count, typ: t.inner()}
}

var untyped = element{err: datatype.ErrType}

// firstAddress is the lowest that any memory has.
const firstAddress = 4096

// memory returns the bytes from lo to hi, which hold the buffer's data.
//
//go:nocheckptr
func (b *Buffer) memory(lo, hi int64) ([]byte, error) {
	switch {
	case lo == hi:
		return nil, nil
	case b.base == nil && (b.room != unbounded || lo < firstAddress):
		return nil, faultf(ErrBuffer, "the buffer is nil")
	case b.room != unbounded && (lo < 0 || hi > b.room):
		return nil, faultf(ErrBuffer, "the datatype covers bytes %d to %d of a buffer of %d", lo, hi, b.room)
	}
	return unsafe.Slice((*byte)(unsafe.Add(b.base, lo)), hi-lo), nil
}

// plain returns the buffer's type and memory if it is valid and holds numbers or bools, one after another.
func (b *Buffer) plain() (*datatype.Type, []byte) {
	typ := b.typ
	if b.element != nil {
		if b.element.err != nil {
			return nil, nil
		}
		typ = cmp.Or(typ, b.element.plain)
	}
	const most = 1 << 48 // so that no size overflows
	if b.base == nil || b.count <= 0 || b.count > most || typ.Basic() > apply.Byte || !isPredefined(typ) {
		return nil, nil
	}
	if n := int64(b.count) * typ.Size(); n <= b.room {
		return typ, unsafe.Slice((*byte)(b.base), n)
	}
	return nil, nil
}

func counterIn(control []byte, offset int64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&control[offset]))
}
