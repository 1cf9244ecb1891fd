package shmem

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// A Stride is Count blocks of Block elements each. Block i starts at element i*Dst of the
// destination and i*Src of the source, and neither may be less than Block.
// With Block 1 it describes shmem_iput. If Block or Count is 0, nothing moves.
type Stride struct {
	Dst, Src, Block, Count int
}

// PutStrided is [Put] for the blocks that s describes.
func PutStrided[T any](pe PE, dst, src []T, s Stride) {
	to, from, err := layouts(dst, src, s)
	pe.must(err)
	if r, offset := pe.locateAny(to.mem); r != nil {
		pe.must(pe.handle().PutRuns(r, offset, to.runs[:], engine.Layout{Mem: from.mem, Runs: from.runs[:]}))
	}
}

// GetStrided is [Get] for the blocks that s describes.
func GetStrided[T any](pe PE, dst, src []T, s Stride) {
	to, from, err := layouts(dst, src, s)
	pe.must(err)
	if r, offset := pe.locateAny(from.mem); r != nil {
		pe.must(pe.handle().GetRuns(r, offset, from.runs[:], engine.Layout{Mem: to.mem, Runs: to.runs[:]}))
	}
}

// A layout is evenly spaced blocks, and the least memory that holds them.
type layout struct {
	mem  []byte
	runs [1]apply.Run
}

func layouts[T any](dst, src []T, s Stride) (to, from layout, err error) {
	to, dstErr := layoutOf("dst", dst, s.Dst, s.Block, s.Count)
	from, srcErr := layoutOf("src", src, s.Src, s.Block, s.Count)
	return to, from, cmp.Or(dstErr, srcErr)
}

func layoutOf[T any](name string, s []T, stride, block, count int) (layout, error) {
	switch {
	case block < 0 || count < 0:
		return layout{}, invalid("%d blocks of %d elements", count, block)
	case block == 0 || count == 0:
		return layout{}, nil
	case count == 1:
		stride = block
	case stride < block:
		return layout{}, invalid("the stride of %s is %d, less than a block of %d", name, stride, block)
	}
	if block > len(s) || count-1 > (len(s)-block)/stride {
		return layout{}, invalid("%s has %d elements, too few for %d blocks of %d at a stride of %d", name, len(s), count, block, stride)
	}
	size := int64(sizeOf[T]())
	run := apply.Run{Len: int64(block) * size, Stride: int64(stride) * size, Count: int64(count)}
	return layout{apply.Bytes(s[:(count-1)*stride+block]), [1]apply.Run{run}}, nil
}
