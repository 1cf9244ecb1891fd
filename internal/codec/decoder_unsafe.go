package codec

import (
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"
)

// A decoder checks each length against the bytes that are left, before it allocates.
type decoder struct {
	rest   []byte
	borrow bool
}

func (d *decoder) take(n uint64) (taken []byte, ok bool) {
	if n > uint64(len(d.rest)) {
		return nil, false
	}
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken, true
}

func (d *decoder) varint() (v uint64, ok bool) {
	v, n := binary.Uvarint(d.rest)
	d.rest = d.rest[max(n, 0):]
	return v, n > 0
}

func (d *decoder) decode(l *layout, v unsafe.Pointer) bool {
	for i := range l.parts {
		p := &l.parts[i]
		var ok bool
		switch at := unsafe.Add(v, p.offset); p.kind {
		case reflect.Uint8:
			ok = d.bytes(at, p.count)
		case reflect.String:
			ok = d.text((*string)(at))
		case reflect.Array:
			ok = d.elements(p.elem, at, p.count)
		default:
			ok = d.slice(p, at)
		}
		if !ok {
			return false
		}
	}
	return true
}

func (d *decoder) bytes(at unsafe.Pointer, n int) bool {
	taken, ok := d.take(uint64(n))
	copy(bytesAt(at, n), taken)
	return ok
}

func (d *decoder) text(s *string) bool {
	n, hasLength := d.varint()
	taken, ok := d.take(n)
	if d.borrow {
		*s = unsafe.String(unsafe.SliceData(taken), len(taken))
	} else {
		*s = string(taken)
	}
	return hasLength && ok
}

func (d *decoder) slice(p *part, at unsafe.Pointer) bool {
	prefix, ok := d.varint()
	if prefix == 0 {
		*(*sliceHeader)(at) = sliceHeader{}
		return ok
	}
	most := math.MaxInt
	if p.elem.least > 0 {
		most = len(d.rest) / p.elem.least
	}
	n := prefix - 1
	return n <= uint64(most) && d.elements(p.elem, p.makeSlice(at, int(n)), int(n))
}

func (d *decoder) elements(elem *layout, first unsafe.Pointer, n int) bool {
	if elem.flat() {
		return d.bytes(first, n*int(elem.size))
	}
	for i := range n {
		if !d.decode(elem, elem.nth(first, i)) {
			return false
		}
	}
	return true
}
