package trace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/farside/farside/internal/config"
)

// stats sums the ranks' counts, and prints them as tables.
type stats struct {
	w           io.Writer
	size, added int
	longestRun  int64
	dropped     int64
	ops         map[string][kinds]traffic // by path
	calls       map[string]*callStats
	least, most rankWait
}

type callStats struct {
	call
	longestRank int
}

type rankWait struct {
	rank  int
	total int64
}

func newStats(w io.Writer, size int) *stats {
	return &stats{w: w, size: size, ops: map[string][kinds]traffic{}, calls: map[string]*callStats{}}
}

func (s *stats) add(r *record) error {
	for _, path := range r.paths {
		sum := s.ops[path.name]
		for kind, t := range path.ops {
			sum[kind].add(t)
		}
		s.ops[path.name] = sum
	}
	waited := rankWait{rank: r.rank}
	for _, c := range r.calls {
		if c.count > 0 {
			s.addWaits(r.rank, c)
			waited.total += c.total
		}
	}
	if s.added == 0 || waited.total < s.least.total {
		s.least = waited
	}
	if s.added == 0 || waited.total > s.most.total {
		s.most = waited
	}
	s.added++
	s.dropped += r.dropped
	s.longestRun = max(s.longestRun, r.elapsed)
	return nil
}

func (s *stats) addWaits(rank int, c call) {
	sum := s.calls[c.name]
	if sum == nil {
		s.calls[c.name] = &callStats{c, rank}
		return
	}
	if c.longest > sum.longest {
		sum.longestRank = rank
	}
	sum.add(c.waiting)
}

func (s *stats) finish() error {
	ranks := plural(int64(s.size), "rank")
	if s.added < s.size {
		ranks = fmt.Sprintf("%d of %s", s.added, ranks)
	}
	text := fmt.Sprintf("Farside statistics: %s, %s\n\n%s\n%s", ranks, FormatDuration(s.longestRun), s.trafficTable(), s.waitTable())
	if s.dropped > 0 {
		text += fmt.Sprintf("\nThe timeline lacks its %s shortest events: raise trace.events to keep them.\n", grouped(s.dropped))
	}
	_, err := io.WriteString(s.w, text)
	return writeError("statistics", err)
}

func (s *stats) trafficTable() string {
	rows := [][]string{{"path", "operation", "count", "bytes", "mean size"}}
	row := func(path, kind string, t traffic) {
		rows = append(rows, []string{path, kind, grouped(t.ops), config.FormatSize(t.bytes), config.FormatSize(t.bytes / t.ops)})
	}
	var all traffic
	for _, path := range slices.Sorted(maps.Keys(s.ops)) {
		for kind, t := range s.ops[path] {
			if t.ops > 0 {
				row(printable(path), Kind(kind).String(), t)
				all.add(t)
			}
		}
	}
	if all.ops <= 0 {
		return "No operations.\n"
	}
	row("all", "", all)
	return table(rows, 2)
}

func (s *stats) waitTable() string {
	if len(s.calls) == 0 {
		return "No waits.\n"
	}
	rows := [][]string{{"waiting in", "count", "per rank", "mean", "longest", "on rank"}}
	for _, c := range slices.SortedFunc(maps.Values(s.calls), func(a, b *callStats) int {
		return cmp.Or(cmp.Compare(b.total, a.total), cmp.Compare(a.name, b.name))
	}) {
		rows = append(rows, []string{
			printable(c.name), grouped(c.count), FormatDuration(c.total / int64(s.added)),
			FormatDuration(c.total / max(c.count, 1)), FormatDuration(c.longest), strconv.Itoa(c.longestRank),
		})
	}
	if s.least.rank == s.most.rank {
		return table(rows, 1)
	}
	return table(rows, 1) + fmt.Sprintf("\nRank %d waited least (%s), and rank %d most (%s).\n",
		s.least.rank, FormatDuration(s.least.total), s.most.rank, FormatDuration(s.most.total))
}

// table aligns the first few columns on the left, and the rest on the right.
func table(rows [][]string, left int) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			width := widths[i]
			if i < left {
				width = -width
			}
			fmt.Fprintf(&b, "  %*s", width, cell)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// printable keeps a name from moving a terminal's cursor or breaking a row.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, s)
}

// grouped writes n with commas between the thousands.
func grouped(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// FormatDuration writes nanoseconds for people, to three digits: "850 ns", "12.3 µs", "4.5 s".
func FormatDuration(ns int64) string {
	v := float64(ns)
	for _, unit := range [...]string{" ns", " µs", " ms", " s"} {
		if v < 999.5 {
			return strconv.FormatFloat(v, 'g', 3, 64) + unit
		}
		v /= 1000
	}
	return time.Duration(ns).Round(time.Second).String()
}
