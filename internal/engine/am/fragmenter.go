package am

import (
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
)

// A Fragmenter walks an operation's layouts in step, a frame's worth at a time.
// It refers to them, so it stays on its caller's stack.
type Fragmenter struct {
	*Fragment
	unit             int64
	target, src, dst apply.Cursor
}

// A Fragment is the current piece of each layout.
type Fragment struct {
	Target, Src, Dst []apply.Run
	Bytes            int64

	room    [wire.MaxRuns]apply.Run
	scratch [8]apply.Run
	packed  []byte
}

var fragments = sync.Pool{New: func() any { return new(Fragment) }}

// NewFragmenter starts at the beginning of an operation's layouts, which are in d.
func NewFragmenter(op *Op, d *Detail) Fragmenter {
	f := Fragmenter{Fragment: fragments.Get().(*Fragment), unit: 1}
	f.target, f.src, f.dst = apply.NewCursor(d.Target), apply.NewCursor(d.Src), apply.NewCursor(d.Dst)
	if op.Kind == Accumulate {
		f.unit = int64(op.Update.Type.Size())
	}
	return f
}

// Release ends the use of f and its fragment.
func (f *Fragmenter) Release() { fragments.Put(f.Fragment) }

// Next moves to the next fragment, and reports whether there is one.
func (f *Fragmenter) Next() bool {
	f.Target, f.Bytes = f.target.Next(f.room[:0], wire.MaxData, f.unit)
	f.Src = f.follow(&f.src, f.Src[:0])
	f.Dst = f.follow(&f.dst, f.Dst[:0])
	return f.Bytes > 0
}

// follow appends the runs of the fragment's bytes.
func (f *Fragment) follow(cursor *apply.Cursor, runs []apply.Run) []apply.Run {
	for left := f.Bytes; left > 0 && !cursor.Done(); {
		some, n := cursor.Next(f.scratch[:], left, 1)
		runs, left = append(runs, some...), left-n
	}
	return runs
}

// Packed returns room for the fragment's operands, and for what it fetches.
func (f *Fragment) Packed() (src, dst []byte) {
	if f.packed == nil {
		f.packed = make([]byte, 2*wire.MaxData)
	}
	return f.packed[:f.Bytes], f.packed[wire.MaxData:][:f.Bytes]
}
