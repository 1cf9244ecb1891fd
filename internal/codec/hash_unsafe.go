package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"unsafe"
)

// A Hasher gives equal keys equal hashes, in every process. hash/maphash cannot, since its seeds
// do not leave theirs. Padding and blank fields are left out, and -0 counts as 0, as in ==.
type Hasher[K comparable] struct {
	word   bool // K is 8 bytes, all of which count
	fields []keyField
}

type keyField struct {
	offset uintptr
	kind   reflect.Kind // String, Float32, Float64, or Uint8 for a run of bytes
	size   uintptr
}

// HasherFor returns K's hasher, or an error that names the field which is no string, number or bool.
func HasherFor[K comparable]() (Hasher[K], error) {
	t := reflect.TypeFor[K]()
	fields, err := appendKeyFields(nil, t, 0, t.String())
	word := len(fields) == 1 && fields[0] == keyField{0, reflect.Uint8, 8}
	return Hasher[K]{word, fields}, err
}

func appendKeyFields(fields []keyField, t reflect.Type, offset uintptr, path string) (_ []keyField, err error) {
	switch kind := t.Kind(); {
	case kind <= reflect.Uintptr:
		if n := len(fields); n > 0 && fields[n-1].kind == reflect.Uint8 && fields[n-1].offset+fields[n-1].size == offset {
			fields[n-1].size += t.Size()
			return fields, nil
		}
		return append(fields, keyField{offset, reflect.Uint8, t.Size()}), nil
	case kind == reflect.String || kind == reflect.Float32 || kind == reflect.Float64:
		return append(fields, keyField{offset: offset, kind: kind}), nil
	case kind == reflect.Complex64:
		return appendKeyFields(fields, reflect.TypeFor[[2]float32](), offset, path)
	case kind == reflect.Complex128:
		return appendKeyFields(fields, reflect.TypeFor[[2]float64](), offset, path)
	case kind == reflect.Array:
		for i := 0; i < t.Len() && err == nil; i++ {
			fields, err = appendKeyFields(fields, t.Elem(), offset+uintptr(i)*t.Elem().Size(), path+"[0]")
		}
		return fields, err
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" && err == nil {
				fields, err = appendKeyFields(fields, field.Type, offset+field.Offset, path+"."+field.Name)
			}
		}
		return fields, err
	}
	return nil, cannotTravel("%s is of kind %v, but a key is made of strings and numbers", path, t.Kind())
}

// Odd constants with no pattern: the fractions of the golden ratio, and of the roots of 2 and 3.
const golden, root2, root3 = 0x9e3779b97f4a7c15, 0x6a09e667f3bcc909, 0xbb67ae8584caa73b

// fold multiplies, and lays the halves of the product over each other.
func fold(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// Hash returns k's hash, which is never 0. It returns 0 for a key that holds a NaN, and so equals nothing.
func (h *Hasher[K]) Hash(k *K) uint64 {
	if !h.word {
		return hashFields(h.fields, unsafe.Pointer(k))
	}
	// This is finish. Generic code is compiled in the user's package, where this package's functions do not inline.
	hi, lo := bits.Mul64(*(*uint64)(unsafe.Pointer(k))^root2, golden)
	hi, lo = bits.Mul64(hi^lo, root3)
	return hi ^ lo | 1
}

// HashEach sets hashes[i] to the hash of keys[i].
func (h *Hasher[K]) HashEach(hashes []uint64, keys []K) {
	if h.word {
		hashWords(hashes[:len(keys)], unsafe.Pointer(unsafe.SliceData(keys)))
		return
	}
	for i := range keys {
		hashes[i] = hashFields(h.fields, unsafe.Pointer(&keys[i]))
	}
}

func hashWords(hashes []uint64, keys unsafe.Pointer) {
	for i := range hashes {
		hashes[i] = finish(*(*uint64)(unsafe.Add(keys, 8*i)))
	}
}

func finish(state uint64) uint64 { return fold(fold(state^root2, golden), root3) | 1 }

func hashFields(fields []keyField, k unsafe.Pointer) uint64 {
	var state uint64
	for _, f := range fields {
		var x float64
		switch at := unsafe.Add(k, f.offset); f.kind {
		case reflect.Uint8:
			state = hashBytes(state, bytesAt(at, int(f.size)))
			continue
		case reflect.String:
			s := *(*string)(at)
			state = hashBytes(state, unsafe.Slice(unsafe.StringData(s), len(s)))
			continue
		case reflect.Float32:
			x = float64(*(*float32)(at))
		default:
			x = *(*float64)(at)
		}
		if math.IsNaN(x) {
			return 0
		} else if x == 0 {
			x = 0
		}
		state = absorb(state, math.Float64bits(x))
	}
	return finish(state)
}

// absorb multiplies by a constant, so that no word can wipe out the ones before it.
func absorb(state, word uint64) uint64 { return fold(state^word^root3, golden) }

func hashBytes(state uint64, b []byte) uint64 {
	n := len(b)
	state += uint64(n) * root2
	switch {
	case n >= 8:
		for rest := b; len(rest) > 8; rest = rest[8:] {
			state = absorb(state, binary.LittleEndian.Uint64(rest))
		}
		return absorb(state, binary.LittleEndian.Uint64(b[n-8:]))
	case n >= 4:
		return absorb(state, uint64(binary.LittleEndian.Uint32(b))|uint64(binary.LittleEndian.Uint32(b[n-4:]))<<32)
	case n > 0:
		return absorb(state, uint64(b[0])|uint64(b[n/2])<<8|uint64(b[n-1])<<16)
	}
	return absorb(state, 0)
}
