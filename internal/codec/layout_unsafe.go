package codec

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"strings"
	"unsafe"
)

// A layout says where a type's bytes, strings and slices lie. Its encoding is theirs, in order:
// bytes as they are, a string behind its length, and a slice behind its length plus one, or 0 for nil.
// Lengths are varints.
type layout struct {
	size    uintptr
	parts   []part
	least   int // the shortest encoding
	mutable bool
}

type part struct {
	offset uintptr
	kind   reflect.Kind // String, Slice, Array, or Uint8 for a run of bytes
	count  int          // of the bytes, or of an array's elements
	elem   *layout      // of a slice or an array
	typ    reflect.Type // of a slice
}

// layoutOf returns nil for a type that holds anything else, or contains one of those that it is inside.
func layoutOf(t reflect.Type, inside map[reflect.Type]bool) *layout {
	if inside[t] {
		return nil
	}
	inside[t] = true
	defer delete(inside, t)
	l := &layout{size: t.Size()}
	switch kind := t.Kind(); {
	case kind <= reflect.Complex128:
	case kind == reflect.String:
		l.parts, l.least = []part{{kind: kind}}, 1
		return l
	case kind == reflect.Slice || kind == reflect.Array:
		elem := layoutOf(t.Elem(), inside)
		switch {
		case elem == nil:
			return nil
		case kind == reflect.Slice:
			l.parts, l.least, l.mutable = []part{{kind: kind, elem: elem, typ: t}}, 1, true
			return l
		case !elem.flat() && t.Len() > 0:
			l.parts, l.least, l.mutable = []part{{kind: kind, count: t.Len(), elem: elem}}, t.Len()*elem.least, elem.mutable
			return l
		}
	case kind == reflect.Struct:
		flat := true
		for field := range t.Fields() {
			inner := layoutOf(field.Type, inside)
			if inner == nil {
				return nil
			}
			for _, p := range inner.parts {
				p.offset += field.Offset
				l.parts = append(l.parts, p)
			}
			l.least, l.mutable, flat = l.least+inner.least, l.mutable || inner.mutable, flat && inner.flat()
		}
		if !flat {
			return l
		}
	default:
		return nil
	}
	l.parts, l.least = []part{{kind: reflect.Uint8, count: int(l.size)}}, int(l.size)
	return l
}

func (l *layout) flat() bool { return len(l.parts) == 1 && l.parts[0].kind == reflect.Uint8 }

func pointerTo[T any](v *T) unsafe.Pointer { return unsafe.Pointer(v) }

func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// elements returns those of an array or a slice at p, and a slice's prefix. Every slice has the header of a []byte.
func (p *part) elements(at unsafe.Pointer) (first unsafe.Pointer, n int, prefix uint64) {
	if p.kind == reflect.Array {
		return at, p.count, 0
	}
	s := *(*[]byte)(at)
	if s == nil {
		return nil, 0, 0
	}
	return unsafe.Pointer(unsafe.SliceData(s)), len(s), uint64(len(s)) + 1
}

// makeSlice stores a new slice of n zero elements at p, and returns the first.
func (p *part) makeSlice(at unsafe.Pointer, n int) unsafe.Pointer {
	first := reflect.MakeSlice(p.typ, n, n).UnsafePointer()
	*(*sliceHeader)(at) = sliceHeader{first, n, n}
	return first
}

type sliceHeader struct {
	first            unsafe.Pointer
	length, capacity int
}

func (l *layout) nth(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*l.size)
}

func varintLength(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

func (l *layout) length(v unsafe.Pointer) (total int) {
	for i := range l.parts {
		p := &l.parts[i]
		switch at := unsafe.Add(v, p.offset); p.kind {
		case reflect.Uint8:
			total += p.count
		case reflect.String:
			n := len(*(*string)(at))
			total += varintLength(uint64(n)) + n
		default:
			first, n, prefix := p.elements(at)
			if p.kind == reflect.Slice {
				total += varintLength(prefix)
			}
			if p.elem.flat() {
				total += n * int(p.elem.size)
				continue
			}
			for j := range n {
				total += p.elem.length(p.elem.nth(first, j))
			}
		}
	}
	return total
}

func (l *layout) append(b []byte, v unsafe.Pointer) []byte {
	for i := range l.parts {
		p := &l.parts[i]
		switch at := unsafe.Add(v, p.offset); p.kind {
		case reflect.Uint8:
			b = append(b, bytesAt(at, p.count)...)
		case reflect.String:
			s := *(*string)(at)
			b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
		default:
			first, n, prefix := p.elements(at)
			if p.kind == reflect.Slice {
				b = binary.AppendUvarint(b, prefix)
			}
			if p.elem.flat() {
				b = append(b, bytesAt(first, n*int(p.elem.size))...)
				continue
			}
			for j := range n {
				b = p.elem.append(b, p.elem.nth(first, j))
			}
		}
	}
	return b
}

// clone gives the value its own copy of every string and slice.
func (l *layout) clone(v unsafe.Pointer) {
	for i := range l.parts {
		p := &l.parts[i]
		switch at := unsafe.Add(v, p.offset); p.kind {
		case reflect.Uint8:
		case reflect.String:
			*(*string)(at) = strings.Clone(*(*string)(at))
		default:
			first, n, prefix := p.elements(at)
			if prefix != 0 {
				old := reflect.SliceAt(p.typ.Elem(), first, n)
				first = p.makeSlice(at, n)
				reflect.Copy(reflect.SliceAt(p.typ.Elem(), first, n), old)
			}
			for j := 0; j < n && !p.elem.flat(); j++ {
				p.elem.clone(p.elem.nth(first, j))
			}
		}
	}
}
