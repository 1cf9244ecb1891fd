package output

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, which is parsed later, overrides it
	m.Run()
}

// screen is a merger of two ranks, with a clock that moves only when the test sleeps.
type screen struct {
	t      *testing.T
	merger *Merger
	text   strings.Builder
	ranks  [2]*Source
}

func withScreen(t *testing.T, f func(*screen)) {
	synctest.Test(t, func(t *testing.T) {
		s := &screen{t: t}
		s.merger = NewMerger(&s.text, nil)
		s.ranks = [2]*Source{s.merger.Source(0, "0:"), s.merger.Source(1, "1:")}
		f(s)
		s.ranks[0].Close()
		s.ranks[1].Close()
	})
}

// after has a rank print, lets time pass, and requires all that is then shown.
func (s *screen) after(rank int, prints string, d time.Duration, want string) {
	s.t.Helper()
	s.ranks[rank].Add([]byte(prints))
	time.Sleep(d)
	synctest.Wait()
	s.merger.mu.Lock()
	defer s.merger.mu.Unlock()
	require.Equal(s.t, want, s.text.String())
}

func TestAnUnfinishedLineLetsOthersPass(t *testing.T) {
	withScreen(t, func(s *screen) {
		s.after(0, "a", 0, "")
		s.after(1, "x\ny", 0, "1:x\n")
		s.after(0, "b\n", 0, "1:x\n0:ab\n")
	})
}

func TestASlowLineIsShownAndStaysWhole(t *testing.T) {
	withScreen(t, func(s *screen) {
		s.after(0, "a", 2*promptDelay, "0:a")
		s.after(1, "x\n", holdLimit/2, "0:a")
		s.after(0, "b", 0, "0:ab")
		s.after(0, "\n", 0, "0:ab\n1:x\n")
	})
}

func TestEachSlowLineGetsItsFullTime(t *testing.T) {
	withScreen(t, func(s *screen) {
		third := s.merger.Source(2, "2:")
		defer third.Close()
		s.after(0, "a", 2*promptDelay, "0:a")
		s.after(1, "b", 0, "0:a")
		third.Add([]byte("c"))
		s.after(0, "", 2*holdLimit, "0:a")
		s.after(0, "\n", 0, "0:a\n1:b")
		third.Add([]byte("\n"))
		s.after(1, "b\n", 0, "0:a\n1:bb\n2:c\n")
	})
}

func TestAPromptHoldsOthersBackOnlyBriefly(t *testing.T) {
	withScreen(t, func(s *screen) {
		s.after(0, "name? ", 2*promptDelay, "0:name? ")
		s.after(1, "x\n", holdLimit+promptDelay, "0:name? \n1:x\n")
		s.after(0, "hello\n", 0, "0:name? \n1:x\n0:hello\n")
	})
}

func TestOnlyRankZerosUnfinishedLineCutsAnother(t *testing.T) {
	withScreen(t, func(s *screen) {
		s.after(1, "working", 2*promptDelay, "1:working")
		s.after(0, "name? ", holdLimit+promptDelay, "1:working\n0:name? ")
		s.after(1, "...", time.Minute, "1:working\n0:name? ")
	})
}

func TestNoByteIsLostAndNoLineIsMixed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkMerging) }) // on the real clock, a stall could cut a line
}

func checkMerging(t *rapid.T) {
	var merged strings.Builder
	m := NewMerger(&merged, nil)
	var sources []*Source
	printed := make([]string, 3)
	for rank := range printed {
		sources = append(sources, m.Source(rank, ""))
	}
	for range rapid.IntRange(0, 40).Draw(t, "writes") {
		rank := rapid.IntRange(0, 2).Draw(t, "rank")
		piece := rapid.StringOfN(rapid.SampledFrom([]rune{'\n', rune('a' + rank)}), 1, 6, -1).Draw(t, "piece")
		printed[rank] += piece
		sources[rank].Add([]byte(piece))
	}
	for _, s := range sources {
		s.Close()
	}
	lines := func(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }
	require.Equal(t, lines(strings.Join(printed, "\n")), lines(merged.String()))
}
