// Package output merges what many ranks print into few streams, in whole lines.
package output

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// promptDelay is how long an unfinished line waits for its end before it is shown anyway.
	promptDelay = 100 * time.Millisecond
	// holdLimit is how long other ranks' lines then wait for that line to end. A crowded host can stall a rank for seconds.
	holdLimit = 5 * time.Second
	// maxUnfinished is the length at which an unfinished line is shown without delay.
	maxUnfinished = 1 << 20
	// maxHeld bounds what one source may have waiting behind another's unfinished line.
	maxHeld = 16 << 20
)

// Merger writes the lines of many sources to one writer. It adds a newline only when it must cut one source's
// unfinished line to let another's through, so the output of a single source is unchanged.
type Merger struct {
	w      io.Writer
	onFail func(error)

	muted atomic.Bool // nothing more is written; it can be set while a write blocks

	mu      sync.Mutex
	open    *Source   // whose unfinished line the output ends with
	opened  time.Time // when that line was first shown, plus the time that the writer has blocked since
	waiting []*Source // those with pending bytes, oldest first
	timer   *time.Timer
	scratch []byte
}

// NewMerger writes to w. After the first error, which goes to onFail, it discards everything.
func NewMerger(w io.Writer, onFail func(error)) *Merger { return &Merger{w: w, onFail: onFail} }

// Source is one stream of one rank.
type Source struct {
	m       *Merger
	rank    int
	tag     string
	pending []byte
	whole   int       // pending[:whole] is complete lines
	since   time.Time // when the oldest pending byte came
	closed  bool
}

// Source adds a stream whose lines each start with tag.
func (m *Merger) Source(rank int, tag string) *Source { return &Source{m: m, rank: rank, tag: tag} }

// Add takes more bytes. It blocks while the writer does.
func (s *Source) Add(data []byte) {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if len(s.pending) == 0 && len(data) > 0 {
		s.since = time.Now()
		s.m.waiting = append(s.m.waiting, s)
	}
	if i := bytes.LastIndexByte(data, '\n'); i >= 0 {
		s.whole = len(s.pending) + i + 1
	}
	s.pending = append(s.pending, data...)
	s.m.flush()
}

// Close ends the source. Once all sources are closed, everything has been written.
func (s *Source) Close() {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	s.closed = true
	s.m.flush()
}

// flush writes all that may be written now, and sets the timer for the rest.
func (m *Merger) flush() {
	now := time.Now()
	for progress := true; progress; {
		progress = false
		if s := m.open; s != nil && len(s.pending) > 0 {
			m.emit(s, s.ready(now))
		}
		for _, s := range m.waiting {
			if n := s.ready(now); n > 0 && m.admits(s, now) {
				m.emit(s, n)
				progress = true
			}
		}
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(s *Source) bool { return len(s.pending) == 0 })
	if len(m.waiting) > 0 && m.timer == nil {
		m.timer = time.AfterFunc(promptDelay/2, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.timer = nil
			m.flush()
		})
	}
}

// ready is how many pending bytes are fit to be shown.
func (s *Source) ready(now time.Time) int {
	switch {
	case s.whole > 0:
		return s.whole
	case s.closed, s.m.open == s, len(s.pending) >= maxUnfinished, now.Sub(s.since) >= promptDelay:
		return len(s.pending)
	}
	return 0
}

// admits reports whether s may write, which cuts any other source's unfinished line.
func (m *Merger) admits(s *Source, now time.Time) bool {
	if m.open == nil || m.open.rank == s.rank || m.open.closed || len(s.pending) > maxHeld {
		return true
	}
	// Of the unfinished lines only rank 0's is worth cutting another for: it has the input, so it may be a prompt.
	return min(now.Sub(s.since), now.Sub(m.opened)) >= holdLimit && (s.whole > 0 || s.closed || s.rank == 0)
}

func (m *Merger) emit(s *Source, n int) {
	data, began := s.pending[:n], time.Now()
	if cut := m.open != nil && m.open != s; cut || s.tag != "" {
		data = m.decorate(s, data, cut)
	}
	if !m.muted.Load() {
		if _, err := m.w.Write(data); err != nil {
			m.muted.Store(true)
			m.onFail(err)
		}
	}
	now := time.Now()
	if m.opened = m.opened.Add(now.Sub(began)); m.open != s || s.whole > 0 {
		m.opened = now
	}
	m.open = s
	if s.pending[n-1] == '\n' {
		m.open = nil
	}
	s.pending, s.whole, s.since = append(s.pending[:0], s.pending[n:]...), 0, now
	if len(s.pending) == 0 && cap(s.pending) > maxUnfinished {
		s.pending = nil
	}
}

func (m *Merger) decorate(s *Source, data []byte, cut bool) []byte {
	out := m.scratch[:0]
	if cut {
		out = append(out, '\n')
	}
	midLine := m.open == s
	for line := range bytes.Lines(data) {
		if !midLine {
			out = append(out, s.tag...)
		}
		out, midLine = append(out, line...), false
	}
	m.scratch = out
	return out
}
