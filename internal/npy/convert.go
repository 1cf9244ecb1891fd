package npy

import (
	"encoding/binary"
	"slices"
)

// Native reports whether the file's bytes are Go values as they are.
func (e *Element) Native() bool {
	return e.Size == e.goSize && e.swap == 0 && !e.isBool &&
		!slices.ContainsFunc(e.fields, func(f field) bool { return f.from != f.to || !f.Native() })
}

// Convert makes Go values in dst of the whole elements in src. It leaves their padding as it is.
func (e *Element) Convert(dst, src []byte) {
	switch {
	case e.fields != nil:
		for ; len(src) > 0; dst, src = dst[e.goSize:], src[e.Size:] {
			for i := range e.fields {
				f := &e.fields[i]
				f.Convert(dst[f.to:], src[f.from:][:f.count*f.Size])
			}
		}
	case e.isBool: // NumPy takes any byte but 0 for true, and Go only 1
		for i, b := range src {
			dst[i] = min(b, 1)
		}
	case e.swap == 2:
		for i := 0; i < len(src); i += 2 {
			binary.LittleEndian.PutUint16(dst[i:], binary.BigEndian.Uint16(src[i:]))
		}
	case e.swap == 4:
		for i := 0; i < len(src); i += 4 {
			binary.LittleEndian.PutUint32(dst[i:], binary.BigEndian.Uint32(src[i:]))
		}
	case e.swap == 8:
		for i := 0; i < len(src); i += 8 {
			binary.LittleEndian.PutUint64(dst[i:], binary.BigEndian.Uint64(src[i:]))
		}
	default:
		copy(dst, src)
	}
}
