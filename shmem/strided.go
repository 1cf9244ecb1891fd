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
	r, offset := locateElements[T](pe, "dst", to.mem)
	if r == nil {
		return
	}
	if m := r.Mapped(); m != nil {
		apply.CopyRuns(bytesAt(r.At(m, offset), len(to.mem)), 0, to.runs[:], from.mem, 0, from.runs[:])
		if r.Awaited(m, offset, int64(len(to.mem))) {
			r.Wake(offset, int64(len(to.mem)))
		}
		return
	}
	packed := from.packed()
	apply.Gather(packed.Mem, from.mem, 0, from.runs[:])
	pe.must(pe.context().PutRuns(r, offset, []apply.Run{to.runs[0]}, packed))
}

// GetStrided is [Get] for the blocks that s describes.
func GetStrided[T any](pe PE, dst, src []T, s Stride) {
	to, from, err := layouts(dst, src, s)
	pe.must(err)
	r, offset := locateElements[T](pe, "src", from.mem)
	if r == nil {
		return
	}
	if m := r.Mapped(); m != nil {
		apply.CopyRuns(to.mem, 0, to.runs[:], bytesAt(r.At(m, offset), len(from.mem)), 0, from.runs[:])
		apply.FenceLoads()
		return
	}
	packed, request := to.packed(), new(engine.Request)
	err = pe.context().StartGetRuns(r, offset, []apply.Run{from.runs[0]}, packed, request)
	pe.must(cmp.Or(err, pe.ctx.pool.Await(request)))
	apply.FenceLoads()
	apply.Scatter(to.mem, 0, to.runs[:], packed.Mem)
}

// A layout is evenly spaced blocks, and the least memory that holds them.
type layout struct {
	mem  []byte
	runs [1]apply.Run
}

// packed returns room for the blocks, end to end. The engine keeps what it is given,
// which would move every caller's buffer to Go's heap.
func (l *layout) packed() engine.Layout {
	n := l.runs[0].Len * l.runs[0].Count
	return engine.Layout{Mem: make([]byte, n), Runs: []apply.Run{{Len: n, Count: 1}}}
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
