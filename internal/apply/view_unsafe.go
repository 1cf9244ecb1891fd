package apply

import "unsafe"

// Bytes returns the memory of s. T must be [PointerFree] if it is written.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// BytesOf returns the memory of *p. T must be [PointerFree] if it is written.
func BytesOf[T any](p *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// Slice returns the whole elements that b holds, or none if T has no size.
// T must be [PointerFree]. b need not be aligned, except for atomic access.
func Slice[T any](b []byte) []T {
	size := unsafe.Sizeof(*new(T))
	if size == 0 || uintptr(len(b)) < size {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/size)
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// startsInside reports whether the first byte of a is one of b's.
func startsInside(a, b []byte) bool { return address(a)-address(b) < uintptr(len(b)) }
