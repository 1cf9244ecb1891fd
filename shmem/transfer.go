package shmem

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// PutNBI is [Put] without the wait: src is in use until a quiet.
func PutNBI[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := pe.locateAny(to); r != nil {
		pe.must(pe.handle().StartPut(r, offset, from, nil))
	}
}

// GetNBI is [Get] without the wait: dst has the data after a quiet.
func GetNBI[T any](pe PE, dst, src []T) {
	to, from := equalParts(pe, dst, src)
	if r, offset := pe.locateAny(from); r != nil {
		pe.must(pe.handle().StartGet(r, offset, to, nil))
	}
}

func equalParts[T any](pe PE, dst, src []T) (to, from []byte) {
	if len(dst) < len(src) {
		pe.refuseShort(len(dst), len(src))
	}
	return apply.Bytes(dst[:len(src)]), apply.Bytes(src)
}

func (pe PE) refuseShort(have, need int) { pe.must(tooShort("dst", have, need)) }

// locateAny is locate that allows empty memory anywhere, for which it returns nil.
func (pe PE) locateAny(mem []byte) (*engine.Remote, int64) {
	if len(mem) == 0 {
		pe.rank()
		return nil, 0
	}
	return pe.locate(mem)
}

func (pe PE) put(dst, src []byte) {
	if r, offset := pe.locateAny(dst); r != nil {
		pe.must(pe.handle().Put(r, offset, src))
	}
}

func (pe PE) get(dst, src []byte) {
	if r, offset := pe.locateAny(src); r != nil {
		pe.must(pe.handle().Get(r, offset, dst))
	}
}
