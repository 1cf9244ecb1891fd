package convey

import "math"

// A grid lays the PEs out in rows, of which the last may be short. A message's last hop is along
// its destination's column. Without routing there is one column, and no other hop.
type grid struct {
	pes, rows, cols int
	routed          bool
}

func newGrid(pes int, routed bool) grid {
	cols := 1
	if routed {
		cols = int(math.Ceil(math.Sqrt(float64(pes))))
	}
	return grid{pes: pes, rows: (pes + cols - 1) / cols, cols: cols, routed: routed}
}

// A link carries frames one way between two PEs. Each end has its own number for it.
// The links of the last hop come first, numbered by the row of the other end.
type link struct {
	from, to        int
	outLink, inLink int
}

// maxOutLinks and maxInLinks bound the numbers at either end.
func (g grid) maxOutLinks() int { return g.rows + g.firstHops() }
func (g grid) maxInLinks() int  { return g.rows + 2*g.firstHops() }

func (g grid) firstHops() int {
	if g.routed {
		return g.cols
	}
	return 0
}

func (g grid) lastHop(from, to int) link {
	return link{from: from, to: to, outLink: to / g.cols, inLink: from / g.cols}
}

// firstHop leads along from's row to a column. Where that row is too short, it uses the one above.
func (g grid) firstHop(from, col int) link {
	rowStart := from - from%g.cols
	if rowStart+col >= g.pes {
		rowStart -= g.cols
	}
	return link{from: from, to: rowStart + col, outLink: g.rows + col, inLink: g.rows + from - rowStart}
}

// links returns those that leave a PE and those that reach it, each in the order of its numbers.
func (g grid) links(pe int) (out, in []link) {
	col := pe % g.cols
	for other := col; other < g.pes; other += g.cols {
		out, in = append(out, g.lastHop(pe, other)), append(in, g.lastHop(other, pe))
	}
	for c := range g.firstHops() {
		out = append(out, g.firstHop(pe, c))
	}
	for from := pe - col; from < min(pe-col+2*g.firstHops(), g.pes); from++ {
		if l := g.firstHop(from, col); l.to == pe {
			in = append(in, l)
		}
	}
	return out, in
}

// Waves and errors travel over a tree whose root is PE 0.
const treeArity = 8

func parentOf(pe int) int { return (pe - 1) / treeArity }

func childrenOf(pe, pes int) (children []int) {
	for child := pe*treeArity + 1; child < min((pe+1)*treeArity+1, pes); child++ {
		children = append(children, child)
	}
	return children
}
