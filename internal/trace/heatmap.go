package trace

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/farside/farside/internal/config"
)

// maxCells bounds a side of the heat map. In a larger job, a cell sums a block of ranks.
const maxCells = 128

// The picture's layout, in pixels.
const (
	plotLeft, plotTop, plotSide = 84, 124, 640
	legendLeft, legendWidth     = plotLeft + plotSide + 32, 18
	legendHeight                = plotSide - 48
	pictureWidth, pictureHeight = legendLeft + 112, plotTop + plotSide + 32

	labelledCells = 10 // up to this many a side, a cell has room for its figure
	griddedCells  = 64
)

const noTraffic = "#f4f5f7"

// ramp runs from little to much. Its lightness falls steadily, so it also reads in grey.
var ramp = [...][3]float64{{253, 236, 170}, {246, 166, 87}, {220, 88, 78}, {139, 40, 110}, {42, 20, 82}}

// A heatMap draws the bytes that each origin (a row) moved to or from each target (a column).
type heatMap struct {
	w           *bufio.Writer // keeps its first error until Flush
	size, added int
	block, side int // ranks in a cell's side, and cells in the map's
	cells       []traffic
	low, high   int // the colour scale runs from 2^low to 2^high bytes
}

func newHeatMap(w io.Writer, size int) *heatMap {
	block := 1
	for block*maxCells < size {
		block *= 2 // a power of two keeps the patterns of trees and hosts sharp
	}
	side := (size + block - 1) / block
	return &heatMap{w: bufio.NewWriter(w), size: size, block: block, side: side, cells: make([]traffic, side*side)}
}

func (h *heatMap) add(r *record) error {
	h.added++
	for _, p := range r.peers {
		h.cells[r.rank/h.block*h.side+p.rank/h.block].add(p.traffic)
	}
	return nil
}

func (h *heatMap) line(format string, args ...any) { _, _ = fmt.Fprintf(h.w, format+"\n", args...) }

func (h *heatMap) finish() error {
	all := h.setScale()
	h.line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Inter, Helvetica, Arial, sans-serif" font-size="12" fill="#30343b">`,
		pictureWidth, pictureHeight)
	h.line(`<title>Traffic between ranks</title>`)
	h.line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	h.drawHeading(all)
	h.drawCells()
	h.drawAxes()
	if all.ops > 0 {
		h.drawLegend()
	}
	h.line(`</svg>`)
	return writeError("heat map", h.w.Flush())
}

// setScale fits the colours to the cells, and returns their sum.
func (h *heatMap) setScale() (all traffic) {
	least, most := int64(1<<62), int64(1)
	for _, c := range h.cells {
		if c.ops > 0 {
			all.add(c)
			least, most = min(least, max(c.bytes, 1)), max(most, c.bytes)
		}
	}
	const narrowest = 4 // so that nearly equal traffic gets nearly equal colours
	h.high = min(max(int(math.Ceil(math.Log2(float64(most)))), narrowest), 62)
	h.low = min(int(math.Log2(float64(least))), h.high-narrowest)
	return all
}

func (h *heatMap) drawHeading(all traffic) {
	summary := fmt.Sprintf("%s in %s among %s.", config.FormatSize(all.bytes), plural(all.ops, "operation"), plural(int64(h.size), "rank"))
	if h.block > 1 {
		summary += fmt.Sprintf(" A cell sums %d × %[1]d ranks.", h.block)
	}
	if h.added < h.size {
		summary += fmt.Sprintf(" No record from %s.", plural(int64(h.size-h.added), "rank"))
	}
	h.line(`<text x="%d" y="36" font-size="20" font-weight="600">Traffic between ranks</text>`, plotLeft)
	h.line(`<text x="%d" y="58" font-size="13" fill="#666c76">%s</text>`, plotLeft, summary)
}

// position returns how far along a side of the plot a rank's row or column begins.
func (h *heatMap) position(rank float64) float64 { return rank * plotSide / float64(h.size) }

func (h *heatMap) drawCells() {
	h.line(`<g transform="translate(%d %d)" shape-rendering="crispEdges" text-anchor="middle">`, plotLeft, plotTop)
	h.line(`<rect width="%d" height="%[1]d" fill="%s"/>`, plotSide, noTraffic)
	for i, c := range h.cells {
		if c.ops > 0 {
			h.drawCell(i/h.side*h.block, i%h.side*h.block, c)
		}
	}
	for i := 1; i < h.side && h.side <= griddedCells; i++ {
		h.line(`<path d="M%.2f 0V%dM0 %.2[1]fH%[2]d" stroke="#fff"/>`, h.position(float64(i)), plotSide)
	}
	h.line(`</g>`)
}

func (h *heatMap) drawCell(origin, target int, c traffic) {
	x, y := h.position(float64(target)), h.position(float64(origin))
	width, height := h.position(float64(min(h.block, h.size-target))), h.position(float64(min(h.block, h.size-origin)))
	heat := (math.Log2(float64(max(c.bytes, 1))) - float64(h.low)) / float64(h.high-h.low)
	h.line(`<rect x="%.2f" y="%.2f" width="%.2f" height="%.2f" fill="%s"><title>%s → %s: %s in %s</title></rect>`,
		x, y, width, height, colour(heat), h.ranks(origin), h.ranks(target), config.FormatSize(c.bytes), plural(c.ops, "operation"))
	if h.side <= labelledCells {
		ink := "#1c1e22"
		if heat > 0.5 {
			ink = "#fff"
		}
		size := min(width/5.8, 20)
		h.line(`<text x="%.1f" y="%.1f" font-size="%.0f" fill="%s" pointer-events="none">%s</text>`,
			x+width/2, y+height/2+size/3, size, ink, config.FormatSize(c.bytes))
	}
}

// ranks names the block that starts at first.
func (h *heatMap) ranks(first int) string {
	if last := min(first+h.block, h.size) - 1; last > first {
		return fmt.Sprintf("%d–%d", first, last)
	}
	return strconv.Itoa(first)
}

func (h *heatMap) drawAxes() {
	step := 1
	for step*16 < h.size {
		step *= 2
	}
	for rank := 0; rank < h.size; rank += step {
		at := h.position(float64(rank) + 0.5)
		x, y := plotLeft+at, plotTop+at
		h.line(`<path d="M%.1f %dv-4M%d %.1fh-4" stroke="#9aa0a9"/>`, x, plotTop, plotLeft, y)
		h.line(`<text x="%.1f" y="%d" text-anchor="middle" font-size="11">%d</text>`, x, plotTop-9, rank)
		h.line(`<text x="%d" y="%.1f" text-anchor="end" font-size="11">%d</text>`, plotLeft-8, y+4, rank)
	}
	h.line(`<text x="%d" y="%d" text-anchor="middle" font-size="13" font-weight="600">Target rank</text>`, plotLeft+plotSide/2, plotTop-30)
	h.line(`<text transform="translate(28 %d) rotate(-90)" text-anchor="middle" font-size="13" font-weight="600">Origin rank</text>`, plotTop+plotSide/2)
}

func (h *heatMap) drawLegend() {
	h.line(`<linearGradient id="ramp" x1="0" y1="1" x2="0" y2="0">`)
	for i := range ramp {
		at := float64(i) / float64(len(ramp)-1)
		h.line(`<stop offset="%.2f" stop-color="%s"/>`, at, colour(at))
	}
	h.line(`</linearGradient>`)
	h.line(`<text x="%d" y="%d" font-size="13" font-weight="600">Bytes</text>`, legendLeft, plotTop-16)
	h.line(`<rect x="%d" y="%d" width="%d" height="%d" fill="url(#ramp)"/>`, legendLeft, plotTop, legendWidth, legendHeight)
	const right, bottom = legendLeft + legendWidth, plotTop + plotSide
	for power := h.high; power >= h.low; power -= (h.high-h.low)/10 + 1 {
		y := plotTop + legendHeight*(h.high-power)/(h.high-h.low)
		h.line(`<path d="M%d %dh4" stroke="#9aa0a9"/><text x="%d" y="%d">%s</text>`, right, y, right+8, y+4, config.FormatSize(1<<power))
	}
	h.line(`<rect x="%d" y="%d" width="%d" height="%[3]d" fill="%[4]s" stroke="#d5d8dd"/>`, legendLeft, bottom-legendWidth, legendWidth, noTraffic)
	h.line(`<text x="%d" y="%d">none</text>`, right+8, bottom-5)
}

// colour maps heat, from 0 to 1, onto the ramp.
func colour(heat float64) string {
	at := min(max(heat, 0), 1) * float64(len(ramp)-1)
	i := min(int(at), len(ramp)-2)
	mix := func(channel int) int {
		return int(math.Round(ramp[i][channel] + (at-float64(i))*(ramp[i+1][channel]-ramp[i][channel])))
	}
	return fmt.Sprintf("#%02x%02x%02x", mix(0), mix(1), mix(2))
}
