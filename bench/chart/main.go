// Chart draws the speed table of docs/performance.md:
//
//	go run ./bench/chart <docs/performance.md >docs/performance.svg
package main

import (
	"errors"
	"fmt"
	"html"
	"io"
	"log"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
)

func main() {
	log.SetFlags(0)
	page, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	rows, err := parse(string(page))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(draw(rows))
}

type row struct {
	setting, name string
	ratio         float64
}

// tableRow matches a setting, a row's name, two times, the peer, and the ratio.
var tableRow = regexp.MustCompile("(?m)^\\| (\\w+) \\| `([^`|]+)` \\|(?:[^|\n]*\\|){3} ([^|\n]*) \\|")

func parse(page string) (rows []row, err error) {
	for _, m := range tableRow.FindAllStringSubmatch(page, -1) {
		ratio, err := strconv.ParseFloat(strings.ReplaceAll(m[3], ",", ""), 64)
		if err != nil || !(ratio > 0) || math.IsInf(ratio, 0) {
			return nil, fmt.Errorf("the ratio of %s %s is %q, and must be a positive number", m[1], m[2], m[3])
		}
		rows = append(rows, row{m[1], m[2], ratio})
	}
	if len(rows) == 0 {
		return nil, errors.New("the input has no speed table")
	}
	return rows, nil
}

// In pixels.
const (
	width, top, line = 900, 50, 15
	level, decade    = 430, 100 // where a ratio of 1 is, and how far to one of 10
)

func position(ratio float64) float64 { return level + decade*math.Log10(ratio) }

func draw(rows []row) string {
	var svg strings.Builder
	put := func(format string, values ...any) { fmt.Fprintf(&svg, format+"\n", values...) }
	height := top + line*len(rows) + line
	put(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="11">`, width, height)
	put(`<rect width="100%%" height="100%%" fill="white"/>`)
	put(`<text x="10" y="18" font-size="14">The time of the faster of Open MPI and MPICH, divided by Farside's</text>`)
	for _, tick := range []float64{0.1, 1, 10, 100, 1000, 10000} {
		put(`<path d="M%.0f %dV%d" stroke="#ccc"/>`, position(tick), top-4, height-line)
		put(`<text x="%.0f" y="%d" text-anchor="middle">%g</text>`, position(tick), top-8, tick)
	}
	for i, r := range rows {
		y, end, colour := top+i*line, position(r.ratio), "#2b6cb0"
		if r.ratio < 1 {
			colour = "#dd6b20"
		}
		if i == 0 || r.setting != rows[i-1].setting {
			put(`<text x="10" y="%d" font-weight="bold">%s</text>`, y+10, html.EscapeString(r.setting))
		}
		put(`<text x="70" y="%d">%s</text>`, y+10, html.EscapeString(r.name))
		put(`<rect x="%.1f" y="%d" width="%.1f" height="11" fill="%s"/>`, min(end, level), y+1, math.Abs(end-level), colour)
		put(`<text x="%.1f" y="%d">%g</text>`, max(end, level)+4, y+10, r.ratio)
	}
	put(`</svg>`)
	return svg.String()
}
