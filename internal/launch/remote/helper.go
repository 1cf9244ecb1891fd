package remote

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/pmi"
)

// Serve is the helper. It runs the ranks that the launcher at the other end asks for, and returns when they have ended.
// It takes over the process's children and signals.
func Serve(in io.Reader, out io.Writer) error {
	if _, err := io.WriteString(out, "\n"+greeting); err != nil {
		return err
	}
	l := newLink(in, out)
	first, err := l.next()
	if err == nil && first.Kind != start {
		err = errGarbled
	}
	if err != nil {
		return fmt.Errorf("awaiting the launcher: %w", err)
	}

	// To die of one of these would leave the ranks no time to save their work, and their daemons running.
	signals := make(chan os.Signal, 8)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	sweep := node.AdoptOrphans()
	stdin := &stdinReader{link: l, pieces: make(chan []byte, window)}
	done := make(chan struct{})
	spec := unescape(first.Spec)
	spec.ReapAll = true
	report := func(e node.Event) { l.put(frame{Kind: event, Event: e, Clock: time.Now().UnixNano()}) }
	ranks := node.Start(spec, node.Ports{
		Stdin: stdin,
		Event: func(e node.Event) {
			if e.Kind == node.Done {
				sweep()
				defer close(done)
			}
			report(e)
		},
		Output: func(rank int, s node.Stream, data []byte) {
			l.putPiece(frame{Kind: output, Rank: rank, Stream: s, Data: data})
		},
	})
	hangUp := sync.OnceFunc(func() {
		close(l.closed)
		ranks.Signal(pmi.Everyone, syscall.SIGKILL)
	})
	go func() {
		for sig := range signals {
			ranks.Signal(pmi.Everyone, sig.(syscall.Signal))
		}
	}()
	go l.watch(first.Silence, func() {
		// Should the launcher come back, it must not blame the ranks for their deaths.
		cause := fmt.Sprintf("its helper ended the ranks, because the launcher was silent for %v (see peer_timeout)", first.Silence)
		report(node.Event{Kind: node.Broken, Rank: node.NoRank, Status: 1, Data: []byte(cause)})
		hangUp()
	})
	go func() { execute(l, ranks, stdin); hangUp() }()

	// The launcher hangs up once it has seen Done. To exit sooner might lose the last lines.
	<-done
	<-l.closed
	// A launcher that was given up may still come back for those, if the link has room for them.
	flushed := make(chan struct{})
	go func() { l.sendQueue.Flush(); close(flushed) }()
	select {
	case <-flushed:
	case <-time.After(killTimeout):
	}
	return nil
}

// execute executes the launcher's commands until the link ends.
func execute(l *link, ranks *node.Node, stdin *stdinReader) {
	for {
		f, err := l.next()
		if err != nil {
			return
		}
		switch f.Kind {
		case send:
			ranks.Send(f.Rank, f.Data)
		case deliver:
			l.paused.Store(f.Signal == syscall.SIGTSTP)
			ranks.Signal(f.Rank, f.Signal)
			if f.Rank == pmi.Everyone && f.Signal == syscall.SIGKILL {
				go l.watch(killTimeout, func() {}) // output may have to wait for a slow reader, and the launcher now listens harder
			}
		case input:
			stdin.pieces <- f.Data
		}
	}
}

// stdinReader is the job's standard input, as it arrives from the launcher.
type stdinReader struct {
	link   *link
	pieces chan []byte
	rest   []byte
}

func (in *stdinReader) Read(p []byte) (int, error) {
	if len(in.rest) == 0 {
		select {
		case in.rest = <-in.pieces:
			in.link.put(frame{Kind: taken})
		case <-in.link.closed:
			return 0, errors.New("the launcher has gone")
		}
		if len(in.rest) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}
