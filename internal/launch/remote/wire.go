// Package remote runs a host's ranks from afar. The launcher starts one helper on the host, through ssh or a
// scheduler's command, and talks to it over that command's standard input and output, or else over a connection that
// the helper makes. When either side loses the other, the ranks end.
package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/pmi"
)

const (
	// HelperCommand is the farside subcommand that calls [Serve].
	HelperCommand = "helper"

	// greeting is the helper's first line. Whatever a login script prints comes before it.
	greetingPrefix = "farside helper, protocol "
	greeting       = greetingPrefix + "2\n"

	// window is how many pieces of output, or of input, may be on their way.
	// Without it a slow reader would block the link, and with that the heartbeats and the news of failures.
	window = 16
	// maxLine allows for an allgather among very many ranks.
	maxLine = 1 << 30
)

type kind uint8

const (
	beat  kind = iota
	taken      // a piece of output or input has been passed on

	// From the launcher.
	start   // Spec, Silence
	send    // Rank, Data
	deliver // Rank, Signal
	input   // Data, empty at the end

	// From the helper.
	event  // Event, Clock
	output // Rank, Stream, Data, empty at the end
)

// frame is one message in either direction.
type frame struct {
	Kind    kind
	Rank    int
	Data    []byte         `json:",omitzero"`
	Signal  syscall.Signal `json:",omitzero"`
	Stream  node.Stream    `json:",omitzero"`
	Event   node.Event     `json:",omitzero"`
	Clock   int64          `json:",omitzero"` // the sender's, in nanoseconds
	Spec    node.Spec      `json:",omitzero"`
	Silence time.Duration  `json:",omitzero"`
}

// recode returns the spec with f applied to all that a user wrote. JSON would spoil text that is not UTF-8.
func recode(spec node.Spec, f func(string) string) node.Spec {
	each := func(texts []string) (recoded []string) {
		for _, text := range texts {
			recoded = append(recoded, f(text))
		}
		return recoded
	}
	programs := make([]node.Program, len(spec.Programs))
	for i, p := range spec.Programs {
		programs[i] = node.Program{Path: f(p.Path), Args: each(p.Args), Env: each(p.Env), Dir: f(p.Dir)}
	}
	spec.Programs, spec.Env, spec.Debugger = programs, each(spec.Env), each(spec.Debugger)
	return spec
}

func escape(spec node.Spec) node.Spec { return recode(spec, url.QueryEscape) }

func unescape(spec node.Spec) node.Spec {
	return recode(spec, func(escaped string) string {
		text, _ := url.QueryUnescape(escaped) // it undoes anything that escape did
		return text
	})
}

// link carries frames as lines of JSON, because srun forwards nothing until it has a whole line.
type link struct {
	sendQueue *pmi.SendQueue
	lines     *pmi.LineReader

	credit chan struct{} // holds a token for each piece that has not been taken
	input  *activityReader
	paused atomic.Bool // the other side has said that it will be silent
	closed chan struct{}
}

// activityReader tells silence from slowness. Part of a long frame is a sign of life, and a peer is not silent
// while this side is too busy to read.
type activityReader struct {
	io.Reader
	turns atomic.Uint64 // odd while a Read is waiting
}

func (m *activityReader) Read(p []byte) (int, error) {
	m.turns.Add(1)
	defer m.turns.Add(1)
	return m.Reader.Read(p)
}

func newLink(r io.Reader, w io.Writer) *link {
	input := &activityReader{Reader: r}
	return &link{
		input: input, sendQueue: pmi.NewSendQueue(w), lines: pmi.NewLineReader(input, maxLine),
		credit: make(chan struct{}, window), closed: make(chan struct{}),
	}
}

// put sends a frame without blocking.
func (l *link) put(f frame) {
	line, _ := json.Marshal(f) // a frame always encodes
	l.sendQueue.Put(append(line, '\n'))
}

// putPiece sends a frame once the window has room, and reports whether the link is still open.
func (l *link) putPiece(f frame) bool {
	select {
	case l.credit <- struct{}{}:
		l.put(f)
		return true
	case <-l.closed:
		return false
	}
}

// next returns the next frame that is not the link's own business.
func (l *link) next() (frame, error) {
	for {
		line, err := l.lines.Next()
		if err != nil {
			return frame{}, err
		}
		var f frame
		if json.Unmarshal(line, &f) != nil {
			return f, fmt.Errorf("%w: %.60q", errGarbled, bytes.TrimSpace(line))
		}
		switch f.Kind {
		case beat:
		case taken:
			select {
			case <-l.credit:
			default:
			}
		default:
			return f, nil
		}
	}
}

var errGarbled = errors.New("the link carried something else than the helper's protocol")

// watch sends heartbeats until the link closes, and calls onSilence if it hears nothing for the limit.
// It counts ticks and not the clock, so the time for which this process was stopped does not count.
func (l *link) watch(limit time.Duration, onSilence func()) {
	if limit <= 0 {
		return
	}
	period := min(max(limit/8, time.Millisecond), time.Second)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	last := l.input.turns.Load()
	for quiet := time.Duration(0); quiet < limit; {
		select {
		case <-l.closed:
			return
		case <-ticker.C:
		}
		l.put(frame{Kind: beat})
		quiet += period
		if now := l.input.turns.Load(); now != last || now%2 == 0 || l.paused.Load() {
			last, quiet = now, 0
		}
	}
	onSilence()
}
