package trace

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type merged struct{ timeline, stats, heatMap bytes.Buffer }

func (m *merged) outputs() Outputs { return Outputs{&m.timeline, &m.stats, &m.heatMap} }

func merge(t *testing.T, size int, records ...*record) *merged {
	t.Helper()
	out := &merged{}
	m := NewMerger(size, out.outputs())
	for _, r := range records {
		r.size = size
		require.NoError(t, m.Add(r.encode()))
	}
	require.NoError(t, m.Finish())
	return out
}

type event struct {
	Ph, Name, Cat string
	Pid, Tid      int
	TS, Dur       float64
	Args          struct{ Name string }
}

func (e event) start() int64 { return int64(math.Round(e.TS * 1000)) }
func (e event) end() int64   { return e.start() + int64(math.Round(e.Dur*1000)) }

func (m *merged) events(t *testing.T, phase string) (events []event) {
	t.Helper()
	var file struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal(m.timeline.Bytes(), &file))
	for _, e := range file.TraceEvents {
		if e.Ph == phase {
			events = append(events, e)
		}
	}
	return events
}

// cells returns the titles of the heat map's cells.
func (m *merged) cells(t *testing.T) []string {
	t.Helper()
	var svg struct {
		Titles []string `xml:"g>rect>title"`
	}
	require.NoError(t, xml.Unmarshal(m.heatMap.Bytes(), &svg))
	return svg.Titles
}

func TestSpansOnATrackNest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	r := &record{calls: []call{{name: "x"}}}
	for range 300 {
		r.spans = append(r.spans, span{0, random.Int64N(500), random.Int64N(40), random.IntN(2) == 0})
	}
	events := merge(t, 1, r).events(t, "X")
	require.Len(t, events, 300)
	for i, a := range events {
		for _, b := range events[i+1:] {
			if a.Tid == b.Tid && b.start() < a.end() {
				require.True(t, a.Cat == "call" && a.start() <= b.start() && b.end() <= a.end(), "%v overlaps %v", a, b)
			}
		}
	}
}

func TestAWaitIsDrawnInsideItsSpan(t *testing.T) {
	r := &record{calls: []call{{name: "x"}}, spans: []span{{0, 0, 10, true}, {0, 0, 10, false}, {0, 2, 3, true}, {0, 10, 1, true}}}
	var tracks []int
	events := merge(t, 1, r).events(t, "X")
	for _, e := range events {
		tracks = append(tracks, e.Tid-events[0].Tid)
	}
	assert.Equal(t, []int{0, 0, 1, 0}, tracks)
}

func TestClocksAreAligned(t *testing.T) {
	const now, ms = int64(1.8e18), int64(time.Millisecond)
	var records []*record
	for rank, c := range []struct {
		clock                string
		skew, started, leave int64 // the last two in true time
	}{{"a", 0, 50 * ms, 100 * ms}, {"a", 0, 0, 130 * ms}, {"b", -9e6 * ms, 7, 100 * ms}, {"b", -9e6 * ms, 9, 120 * ms}, {"c", 0, 3, 100*ms + 50_000}} {
		records = append(records, &record{
			rank: rank, clock: c.clock, wall: now + c.skew + c.started, aligned: c.leave - c.started,
			calls: []call{{name: "x"}}, spans: []span{{0, 10*ms - c.started, 1, true}},
		})
	}
	events := merge(t, len(records), records...).events(t, "X")
	require.Len(t, events, len(records))
	for _, e := range events {
		assert.Equal(t, headStart-40*ms, e.start(), "rank %d", e.Pid-1)
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "\"}],\\\n\x1b[2J<b>%s é"
	out := merge(t, 1, &record{dropped: 1234, calls: []call{{name + "\xff", waiting{1, 1, 1}}}, spans: []span{{}}, paths: []pathTraffic{{name: name}}, marks: []mark{{}}})
	assert.Equal(t, name+"\ufffd", out.events(t, "X")[0].Name)
	assert.Equal(t, "put", out.events(t, "i")[0].Name)
	assert.Contains(t, out.events(t, "M")[0].Args.Name, "1,234 short events dropped")
	assert.NotContains(t, out.stats.String(), "\x1b")
}

func TestStats(t *testing.T) {
	first := &record{rank: 0, elapsed: 2e9, calls: []call{{"Barrier", waiting{10, 4e6, 1e6}}, {name: "Reduce"}}}
	second := &record{rank: 2, elapsed: 25e8, dropped: 3, calls: []call{{"Quiet", waiting{1000, 9e5, 12_345}}, {"Barrier", waiting{10, 8e8, 7e8}}}}
	first.paths = []pathTraffic{{"direct", [kinds]traffic{Put: {1e6, 8e6}}}}
	second.paths = []pathTraffic{{"tcp", [kinds]traffic{Accumulate: {2, 2 << 30}}}, first.paths[0]}
	assert.Equal(t, `Farside statistics: 2 of 3 ranks, 2.5 s

  path    operation       count     bytes  mean size
  direct  put         2,000,000  15.3 MiB        8 B
  tcp     accumulate          2     2 GiB      1 GiB
  all                 2,000,002     2 GiB    1.1 KiB

  waiting in  count  per rank     mean  longest  on rank
  Barrier        20    402 ms  40.2 ms   700 ms        2
  Quiet       1,000    450 µs   900 ns  12.3 µs        2

Rank 0 waited least (4 ms), and rank 2 most (801 ms).

The timeline lacks its 3 shortest events: raise trace.events to keep them.
`, merge(t, 3, first, second).stats.String())
}

func TestHeatMapCells(t *testing.T) {
	sends := func(rank, peer int) *record {
		return &record{rank: rank, peers: []peerTraffic{{peer, traffic{1, 1024}}}}
	}
	assert.Equal(t, []string{"1 → 0: 1 KiB in 1 operation"}, merge(t, 2, sends(1, 0)).cells(t))
	assert.Equal(t, []string{"0–127 → 9984–9999: 2 KiB in 2 operations"}, merge(t, 10_000, sends(0, 9999), sends(127, 9984)).cells(t))

	empty := merge(t, 1)
	assert.Empty(t, empty.cells(t))
	assert.Empty(t, empty.events(t, "X"))
	assert.Contains(t, empty.heatMap.String(), "No record from 1 rank.")
}

func TestAFailedOutputSparesTheOthers(t *testing.T) {
	closed, err := os.Create(filepath.Join(t.TempDir(), "trace.json"))
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	var stats strings.Builder
	m := NewMerger(1, Outputs{Timeline: closed, Stats: &stats})
	assert.ErrorIs(t, m.Add(sample(0, 1)), os.ErrClosed)
	assert.ErrorContains(t, m.Finish(), "write the timeline")
	assert.Contains(t, stats.String(), "Barrier")
}

func TestFormatDuration(t *testing.T) {
	for ns, want := range map[int64]string{0: "0 ns", 999: "999 ns", 999_499: "999 µs", 999_500: "1 ms", 45e8: "4.5 s", 4e12: "1h6m40s"} {
		assert.Equal(t, want, FormatDuration(ns))
	}
}

// FuzzMerger checks that whatever a peer sends, the outputs are well formed.
func FuzzMerger(f *testing.F) {
	f.Add(sample(1, 2))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		out := &merged{}
		m := NewMerger(2, out.outputs())
		_ = m.Add(encoded)
		require.NoError(t, m.Finish())
		out.events(t, "X")
		out.cells(t)
	})
}
