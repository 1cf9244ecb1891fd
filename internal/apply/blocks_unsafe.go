package apply

import (
	"fmt"
	"unsafe"
)

// moveBlocks copies the blocks that from names in src to dst, the i-th to
// offset+i*stride. It checks the bounds once, so that its loops need not.
func moveBlocks(dst []byte, offset, stride int64, src []byte, from Run) {
	if from.empty() {
		return
	}
	if from.Count == 1 {
		Copy(dst[offset:len(dst):len(dst)], src[from.Offset:][:from.Len:len(src)-int(from.Offset)])
		return
	}
	to := Run{offset, from.Len, stride, from.Count}
	to.mustFit(len(dst))
	from.mustFit(len(src))
	d, s := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	switch n := from.Len; {
	case stride == n && from.Stride == n:
		Copy(dst[offset:], src[from.Offset:][:n*from.Count])
	case n == 1:
		moveEach[uint8](d, offset, stride, s, from)
	case n == 2:
		moveEach[uint16](d, offset, stride, s, from)
	case n == 4:
		moveEach[uint32](d, offset, stride, s, from)
	case n == 8:
		moveEach[uint64](d, offset, stride, s, from)
	case n == 16:
		moveEach[[16]byte](d, offset, stride, s, from)
	case n < 4:
		moveEnds[uint16](d, offset, stride, s, from)
	case n < 8:
		moveEnds[uint32](d, offset, stride, s, from)
	case n < 16:
		moveEnds[uint64](d, offset, stride, s, from)
	case n <= 32:
		moveEnds[[16]byte](d, offset, stride, s, from)
	default:
		for i := range from.Count {
			Copy(dst[offset+i*stride:], src[from.Offset+i*from.Stride:][:n])
		}
	}
}

func (r Run) mustFit(length int) {
	if lo, hi, ok := r.bounds(); !ok || lo < 0 || hi > int64(length) {
		panic(fmt.Errorf("%w: the run %+v does not lie within %d bytes", ErrLength, r, length))
	}
}

// moveEach steps offsets, not pointers, which must never leave their buffers.
func moveEach[Block any](dst unsafe.Pointer, offset, stride int64, src unsafe.Pointer, from Run) {
	for range from.Count {
		*(*Block)(unsafe.Add(dst, offset)) = *(*Block)(unsafe.Add(src, from.Offset))
		offset += stride
		from.Offset += from.Stride
	}
}

// moveEnds moves blocks of between one and two Words, as a first and a last Word that may overlap.
func moveEnds[Word any](dst unsafe.Pointer, offset, stride int64, src unsafe.Pointer, from Run) {
	last := from.Len - int64(unsafe.Sizeof(*new(Word)))
	for range from.Count {
		d, s := unsafe.Add(dst, offset), unsafe.Add(src, from.Offset)
		*(*Word)(d), *(*Word)(unsafe.Add(d, last)) = *(*Word)(s), *(*Word)(unsafe.Add(s, last))
		offset += stride
		from.Offset += from.Stride
	}
}
