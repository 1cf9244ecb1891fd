package shmem

import "github.com/farside/farside/internal/apply"

// PutNBI is [Put] without the wait: src is in use until a quiet, after which the target has the data.
func PutNBI[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, "dst", to); r != nil {
		pe.must(pe.context().StartPut(r, offset, from, nil))
	}
}

// GetNBI is [Get] without the wait: dst is in use until a quiet, after which it has the data.
func GetNBI[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, "src", from); r != nil {
		pe.must(pe.context().StartGet(r, offset, to, nil))
	}
}

func equalParts[T any](pe PE, dst, src []T) (to, from []byte) {
	if len(dst) < len(src) {
		pe.must(tooShort("dst", len(dst), len(src)))
	}
	return apply.Bytes(dst[:len(src)]), apply.Bytes(src)
}

// put and get are the slow paths of Put and Get.

func put[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, "dst", to); r != nil {
		pe.must(pe.context().Put(r, offset, from))
	}
}

func get[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, "src", from); r != nil {
		pe.must(pe.context().Get(r, offset, to))
		apply.FenceLoads()
	}
}
