package pgas

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// A batchOfRuns pairs bytes of one PE's memory with bytes of a local buffer.
type batchOfRuns struct {
	pe            int
	remote, local []apply.Run
}

// maxRuns bounds a batch, so that a walker's memory does not grow with the box.
const maxRuns = 256

// A walker turns a box into batches of runs, owner by owner, so that however many blocks of the box
// a PE has, they travel together. Walkers are reused, and then allocate nothing.
type walker struct {
	batch   batchOfRuns
	dims    []walkedAxis
	request *engine.Request // for a get; done, and without an error, while the walker is not in use
	bounce  []byte
}

// A walkedAxis is a walker's state in one dimension. Strides are in bytes.
type walkedAxis struct {
	lo, hi      int // of the box
	localStride int

	first, last int // the current owner has blocks of the box from first, at every turn up to last

	count        int // how much of the box the current block has
	room         int // the block's length with its ghost cells
	remoteStride int
}

func newWalker(dims int) *walker {
	return &walker{dims: make([]walkedAxis, dims), request: new(engine.Request)}
}

// aim sets the box, which is not empty. The local buffer holds frame, which has the box's shape or a larger one.
func (w *walker) aim(b, frame Box, size int) {
	for dim := len(w.dims) - 1; dim >= 0; dim-- {
		c := &w.dims[dim]
		c.lo, c.hi, c.localStride = b.Lo[dim], b.Hi[dim], size
		size *= frame.Hi[dim] - frame.Lo[dim]
	}
}

// A walk is one pass of a walker over an array. It stays on the stack, as may whatever emit refers to.
type walk struct {
	*walker
	axes distribution
	size int
	emit func(*batchOfRuns)
}

// owners visits each PE that has some of the box. The box's first element is at offset local of the buffer.
func (w *walk) owners(dim, pe, local int) {
	if dim == len(w.dims) {
		w.batch.pe = pe
		w.blocks(0, noAxes, local)
		w.endBatch()
		return
	}
	x, c := &w.axes[dim], &w.dims[dim]
	first := x.blockOf(c.lo)
	c.last = x.blockOf(c.hi - 1)
	for c.first = first; c.first <= c.last && c.first < first+x.parts; c.first++ {
		if part, _ := x.deal(c.first); x.stored[part] > 0 {
			w.owners(dim+1, pe*x.parts+part, local)
		}
	}
}

// blocks visits each of the current owner's blocks that has some of the box.
func (w *walk) blocks(dim int, p position, local int) {
	if dim == len(w.dims) {
		w.block(p.offset()*w.size, local)
		return
	}
	x, c := &w.axes[dim], &w.dims[dim]
	for block := c.first; block <= c.last; block += x.parts {
		lo, hi := x.span(block)
		from := max(lo, c.lo)
		c.count, c.room = min(hi, c.hi)-from, hi-lo+2*x.ghost
		w.blocks(dim+1, p.along(x, block, from), local+(from-c.lo)*c.localStride)
	}
}

// block adds what the current block has of the box. The last dimensions, as far as they are contiguous on both
// sides, make a row. The next one makes a run of rows, and those before it repeat the run.
func (w *walk) block(remote, local int) {
	row, stride, strided := w.size, w.size, -1
	for dim := len(w.dims) - 1; dim >= 0; dim-- {
		c := &w.dims[dim]
		switch {
		case strided >= 0:
		case c.count == 1 || stride == row && c.localStride == row:
			row *= c.count
		default:
			strided = dim
		}
		c.remoteStride = stride
		stride *= c.room
	}
	if strided < 0 {
		w.add(runOf(remote, row, row, 1), runOf(local, row, row, 1))
	} else {
		w.repeat(0, strided, row, remote, local)
	}
}

func (w *walk) repeat(dim, strided, row, remote, local int) {
	c := &w.dims[dim]
	if dim == strided {
		w.add(runOf(remote, row, c.remoteStride, c.count), runOf(local, row, c.localStride, c.count))
		return
	}
	for i := range c.count {
		w.repeat(dim+1, strided, row, remote+i*c.remoteStride, local+i*c.localStride)
	}
}

func (w *walk) add(remote, local apply.Run) {
	b := &w.batch
	if max(len(b.remote), len(b.local)) == maxRuns {
		w.endBatch()
	}
	b.remote, b.local = appendRun(b.remote, remote), appendRun(b.local, local)
}

func (w *walk) endBatch() {
	w.emit(&w.batch)
	w.batch.remote, w.batch.local = w.batch.remote[:0], w.batch.local[:0]
}

// runOf returns a run, as one block if its blocks touch.
func runOf(offset, length, stride, count int) apply.Run {
	if stride == length {
		length, stride, count = length*count, length*count, 1
	}
	return apply.Run{Offset: int64(offset), Len: int64(length), Stride: int64(stride), Count: int64(count)}
}

// appendRun makes r part of the last run if it continues that.
func appendRun(runs []apply.Run, r apply.Run) []apply.Run {
	if len(runs) == 0 || r.Count != 1 {
		return append(runs, r)
	}
	switch last := &runs[len(runs)-1]; {
	case last.Count == 1 && r.Offset == last.Offset+last.Len:
		last.Len += r.Len
		last.Stride = last.Len
	case last.Len == r.Len && last.Count == 1:
		last.Stride, last.Count = r.Offset-last.Offset, 2
	case last.Len == r.Len && r.Offset == last.Offset+last.Count*last.Stride:
		last.Count++
	default:
		return append(runs, r)
	}
	return runs
}

// contiguous reports whether the batch is one block of bytes on each side, which a device may move in one piece.
func (b *batchOfRuns) contiguous() bool {
	return len(b.remote) == 1 && len(b.local) == 1 && b.remote[0].Count == 1 && b.local[0].Count == 1
}
