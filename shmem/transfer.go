package shmem

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// PutNBI is [Put] without the wait: src is in use until a quiet.
func PutNBI[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, to); r != nil {
		pe.must(pe.handle().StartPut(r, offset, from, nil))
	}
}

// GetNBI is [Get] without the wait: dst has the data after a quiet.
func GetNBI[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, from); r != nil {
		pe.must(pe.handle().StartGet(r, offset, to, nil))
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
	if r, offset := locateElements[T](pe, to); r != nil {
		pe.must(pe.handle().Put(r, offset, from))
	}
}

func get[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := locateElements[T](pe, from); r != nil {
		pe.must(pe.handle().Get(r, offset, to))
	}
}

// locateElements returns where the symmetric mem is on the PE, or nil if it is empty.
// If mem is not symmetric, it panics with the likeliest reason.
func locateElements[T any](pe PE, mem []byte) (*engine.Remote, int64) {
	rank := pe.rank()
	if len(mem) == 0 {
		return nil, 0
	}
	space, offset := pe.ctx.team.job.find(sys.Address(mem), len(mem))
	if space == nil {
		pe.must(cmp.Or(apply.PointerFree[T](), notSymmetric(mem)))
	}
	return &space.Remotes()[rank], offset
}
