package osc

import (
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/osc/internal/datatype"
)

// A Buffer is local memory that an operation reads or fills: some elements of a datatype.
// It refers to that memory, and is no copy. What is wrong with it is reported by the operation.
// The zero Buffer is empty.
type Buffer struct {
	// No more than four words, so that it travels in registers.
	base    unsafe.Pointer
	count   int
	typ     *datatype.Type // if it was given, or the elements are numbers or bools. It is nil if element has an error.
	element *element       // of the Go slice, if there was one. Its err is also what BufAs found wrong.
}

// Buf returns the elements of s, with the datatype of T.
func Buf[T any](s []T) Buffer {
	e := commonElement[T]()
	if e == nil {
		e = elementOf[T]()
	}
	return Buffer{base: unsafe.Pointer(unsafe.SliceData(s)), count: len(s), typ: e.implied, element: e}
}

// Val returns the one element at p.
func Val[T any](p *T) Buffer {
	e := commonElement[T]()
	if e == nil {
		e = elementOf[T]()
	}
	return Buffer{base: unsafe.Pointer(p), count: 1, typ: e.implied, element: e}
}

// BufAs returns count elements of type t, laid out from the start of s. Their data must lie inside s.
func BufAs[T any](s []T, count int, t *Datatype) Buffer {
	base := unsafe.Pointer(unsafe.SliceData(s))
	if e := commonElement[T](); e != nil && t.inner() == e.plain && count <= len(s) {
		return Buffer{base, count, e.plain, e}
	}
	b := Buffer{base: base, count: count, typ: t.inner(), element: elementOf[T]()}
	if t == nil || b.typ != b.element.plain || count > len(s) {
		b.element = b.checkedIn(int64(len(s)) * int64(unsafe.Sizeof(s[0])))
	}
	if b.element.err != nil {
		b.typ = nil
	}
	return b
}

// checkedIn returns the buffer's element, or one that says why its data is not within that many bytes.
func (b Buffer) checkedIn(room int64) *element {
	if b.typ == nil {
		return &untyped
	}
	// A bad count and a nil slice have errors of their own.
	if lo, hi, _, err := b.typ.Span(b.count); err == nil && b.element.err == nil && b.base != nil && lo != hi && (lo < 0 || hi > room) {
		return &element{err: faultf(ErrBuffer, "the datatype covers bytes %d to %d of a buffer of %d", lo, hi, room)}
	}
	return b.element
}

// UnsafeBuf returns count elements of type t, laid out from p, with no check of bounds. Data may lie
// below p. A nil p is MPI_BOTTOM: the type's displacements are then addresses, of memory that does not move.
func UnsafeBuf(p unsafe.Pointer, count int, t *Datatype) Buffer {
	if t == nil {
		return Buffer{element: &untyped}
	}
	return Buffer{base: p, count: count, typ: t.inner()}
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
	case b.base == nil && (b.element != nil || lo < firstAddress):
		return nil, faultf(ErrBuffer, "the buffer is nil")
	}
	return unsafe.Slice((*byte)(unsafe.Add(b.base, lo)), hi-lo), nil
}

// plain returns the buffer's type and memory if it is valid and holds numbers or bools, one after another,
// and the target has as many of the same.
func (b Buffer) plain(at Target) (*datatype.Type, []byte) {
	const most = 1 << 48 // so that no size overflows
	typ := b.typ
	if typ == nil || typ.ScalarSize() == 0 || b.base == nil || uint(b.count-1) >= most {
		return nil, nil
	}
	if at.Type != nil && (at.Type.inner() != typ || at.Count != b.count) {
		return nil, nil
	}
	return typ, unsafe.Slice((*byte)(b.base), int64(b.count)*typ.Size())
}

// isWord is plain for one number of 8 bytes, and is inlined. The race detector needs the copy that knows of flags.
func (b Buffer) isWord(at Target) bool {
	return !sys.RaceEnabled && b.count == 1 && b.typ != nil && b.typ.ScalarSize() == 8 && b.base != nil && (at.Type == nil || at.Type.inner() == b.typ && at.Count == 1)
}

// word returns the bytes of a buffer that isWord.
func (b Buffer) word() *[8]byte { return (*[8]byte)(b.base) }

func counterIn(control []byte, offset int64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&control[offset]))
}
