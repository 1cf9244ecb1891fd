//go:build cgo

package verbs

import "unsafe"

func bytesOf(word *uint64) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(word)), 8) }
