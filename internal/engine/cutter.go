package engine

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
)

// A cutter walks a target's layout and up to two local ones in step, a frame's worth at a time.
type cutter struct {
	// The current piece.
	target, src, dst []apply.Run
	bytes            int64

	unit    int64
	cursors [3]apply.Cursor
	scratch []apply.Run
}

func newCutter(target []apply.Run, unit int, src, dst *Layout) *cutter {
	// Cutting can split one run into three.
	c := &cutter{unit: int64(unit), target: make([]apply.Run, 0, min(len(target)+2, wire.MaxRuns))}
	c.cursors[0] = apply.NewCursor(target)
	if src != nil {
		c.cursors[1] = apply.NewCursor(src.Runs)
	}
	if dst != nil {
		c.cursors[2] = apply.NewCursor(dst.Runs)
	}
	return c
}

func (c *cutter) next() bool {
	c.target, c.bytes = c.cursors[0].Next(c.target, wire.MaxData, c.unit)
	c.src = c.follow(&c.cursors[1], c.src[:0])
	c.dst = c.follow(&c.cursors[2], c.dst[:0])
	return c.bytes > 0
}

// follow appends the runs of the current piece's bytes.
func (c *cutter) follow(cursor *apply.Cursor, runs []apply.Run) []apply.Run {
	for left := c.bytes; left > 0 && !cursor.Done(); {
		if c.scratch == nil {
			c.scratch = make([]apply.Run, 8)
		}
		some, n := cursor.Next(c.scratch, left, 1)
		runs, left = append(runs, some...), left-n
	}
	return runs
}
