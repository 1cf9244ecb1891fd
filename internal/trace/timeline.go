package trace

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// headStart puts time 0 before the first record added, since a later one may have started earlier
	// and viewers drop negative times.
	headStart = int64(time.Hour)

	// trustedSkew is how far two hosts' clocks may seem apart at a barrier and still be believed:
	// ranks do not leave a barrier at one instant.
	trustedSkew = int64(time.Millisecond)
)

// A timeline writes the trace event format. A rank is a process, and its tracks are threads.
type timeline struct {
	w         *bufio.Writer // keeps its first error until Flush
	separator string
	origin    int64            // Unix time of time 0
	barrier   int64            // Unix time at which the first rank to be added called Align, or 0
	skews     map[string]int64 // by clock, so that ranks on one host are never moved apart
	dropped   int64
	tracks    int // thread ids handed out; Perfetto wants them distinct across processes
}

func newTimeline(w io.Writer) *timeline {
	t := &timeline{w: bufio.NewWriterSize(w, 64<<10), skews: map[string]int64{}}
	t.printf(`{"displayTimeUnit":"ns","traceEvents":[`)
	return t
}

func (t *timeline) printf(format string, args ...any) { _, _ = fmt.Fprintf(t.w, format, args...) }

func (t *timeline) event(format string, args ...any) {
	t.printf("%s\n", t.separator)
	t.printf(format, args...)
	t.separator = ","
}

// zero returns the time on the timeline of r's instant 0.
func (t *timeline) zero(r *record) int64 {
	if len(t.skews) == 0 {
		t.origin = r.wall - headStart
		if r.aligned != 0 {
			t.barrier = r.wall + r.aligned
		}
	}
	skew, known := t.skews[r.clock]
	if !known {
		if d := r.wall + r.aligned - t.barrier; t.barrier != 0 && r.aligned != 0 && max(d, -d) > trustedSkew {
			skew = d
		}
		t.skews[r.clock] = skew
	}
	return r.wall - skew - t.origin
}

func (t *timeline) add(r *record) error {
	pid, zero := r.rank+1, t.zero(r) // process 0 is the kernel's idle task to a viewer
	name := "rank " + strconv.Itoa(r.rank)
	if r.dropped > 0 {
		name += fmt.Sprintf(" (%s short events dropped: raise trace.events)", grouped(r.dropped))
		t.dropped += r.dropped
	}
	t.event(`{"ph":"M","name":"process_name","pid":%d,"args":{"name":%s}}`, pid, quoteJSON(name))
	t.event(`{"ph":"M","name":"process_sort_index","pid":%d,"args":{"sort_index":%d}}`, pid, r.rank)
	t.addSpans(r, pid, zero)
	t.addMarks(r, pid, zero)
	return writeError("timeline", t.w.Flush())
}

func (t *timeline) newTrack(pid int, name string) (tid int) {
	const firstThread = 1 << 24 // above every process id
	tid = firstThread + t.tracks
	t.tracks++
	t.event(`{"ph":"M","name":"thread_name","pid":%d,"tid":%d,"args":{"name":%s}}`, pid, tid, quoteJSON(name))
	return tid
}

// A track holds spans that nest properly, as the format demands of one thread's.
type track struct {
	tid  int
	open []span // each inside the one before
}

// takes adds s if it can. Spans come by start. A wait holds nothing: what overlaps it is another goroutine's.
func (k *track) takes(s span) bool {
	for ; len(k.open) > 0; k.open = k.open[:len(k.open)-1] {
		top := k.open[len(k.open)-1]
		if end := top.start + top.length; end > s.start {
			if top.wait || end < s.start+s.length {
				return false
			}
			break
		}
	}
	k.open = append(k.open, s)
	return true
}

func outerFirst(a, b span) int {
	if order := cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.length, a.length)); order != 0 || a.wait == b.wait {
		return order
	}
	if a.wait {
		return 1
	}
	return -1
}

func (t *timeline) addSpans(r *record, pid int, zero int64) {
	slices.SortFunc(r.spans, outerFirst)
	var tracks []*track
	for _, s := range r.spans {
		i := slices.IndexFunc(tracks, func(k *track) bool { return k.takes(s) })
		if i < 0 {
			i = len(tracks)
			name := "calls"
			if i > 0 {
				name = "concurrent calls"
			}
			tracks = append(tracks, &track{t.newTrack(pid, name), []span{s}})
		}
		category := "call"
		if s.wait {
			category = "wait"
		}
		t.event(`{"ph":"X","name":%s,"cat":"%s","pid":%d,"tid":%d,"ts":%s,"dur":%s}`,
			quoteJSON(r.calls[s.call].name), category, pid, tracks[i].tid, micros(zero+s.start), micros(s.length))
	}
}

func (t *timeline) addMarks(r *record, pid int, zero int64) {
	var tids [maxPaths]int
	for _, m := range r.marks {
		if tids[m.path] == 0 {
			tids[m.path] = t.newTrack(pid, r.paths[m.path].name+" operations")
		}
		peer := `"several"`
		if m.peer != severalPeers {
			peer = strconv.Itoa(m.peer)
		}
		t.event(`{"ph":"i","s":"t","name":"%s","cat":"operation","pid":%d,"tid":%d,"ts":%s,"args":{"target":%s,"operations":%d,"bytes":%d,"within_ns":%d}}`,
			m.kind, pid, tids[m.path], micros(zero+m.start), peer, m.ops, m.bytes, r.markWidth)
	}
}

func (t *timeline) finish() error {
	t.printf("\n"+`],"otherData":{"droppedEvents":"%d"}}`+"\n", t.dropped)
	return writeError("timeline", t.w.Flush())
}

// micros writes nanoseconds in the format's unit, exactly.
func micros(ns int64) string {
	ns = max(ns, 0)
	return fmt.Sprintf("%d.%03d", ns/1000, ns%1000)
}

// quoteJSON spares every program that links the engine from linking encoding/json.
func quoteJSON(s string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, r := range s { // bad UTF-8 becomes U+FFFD
		if r < ' ' || r == '"' || r == '\\' {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	b.WriteByte('"')
	return b.String()
}
