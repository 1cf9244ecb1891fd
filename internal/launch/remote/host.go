package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/launch"
	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/sys"
)

// killTimeout is how long a helper that was told to kill its ranks may stay silent.
const killTimeout = time.Second

// Route is how to reach one host.
type Route struct {
	Command Command
	// Self is this host's name, for a helper that calls back.
	Self string
	// StartTimeout bounds the wait for the helper's greeting, and PeerTimeout any outage after that.
	StartTimeout, PeerTimeout time.Duration
}

// silenceLimit is how long a link, which runs over TCP, may be silent before the outage is known to have lasted
// for peer_timeout. The ranks' own heartbeats notice a lost host sooner.
func (r Route) silenceLimit() time.Duration {
	if r.PeerTimeout == 0 {
		return 0
	}
	return auth.LongestStall(r.PeerTimeout)
}

// host is the launcher's end of a link.
type host struct {
	Route
	spec  node.Spec
	ports launch.Ports
	link  *link

	cmd    *exec.Cmd
	stdin  io.Closer
	stdout io.Closer
	stderr tail

	cutting sync.Once
	cause   error // why the link was cut; nil if the ranks were Done
	greeted chan struct{}
}

// Start is a launch.Site's Start.
func (r Route) Start(spec node.Spec, ports launch.Ports) launch.Node {
	h := &host{Route: r, spec: spec, ports: ports, greeted: make(chan struct{})}
	h.cmd = exec.Command(r.Command.Args[0], r.Command.Args[1:]...)
	// In a session of its own, the command is out of reach of Ctrl-C, which it must carry to the ranks.
	h.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	h.cmd.Stderr, h.cmd.WaitDelay = &h.stderr, killTimeout/4
	if err := h.connect(); err != nil {
		go h.finish(unreachable(err))
		return lost{}
	}
	h.link.put(frame{Kind: start, Spec: escape(spec), Silence: r.silenceLimit()})
	go func() {
		// The parent-death signal fires when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		h.finish(h.run())
	}()
	return h
}

// connect makes the link from the command's input and output.
func (h *host) connect() error {
	if h.Command.CallsBack {
		return h.awaitCall()
	}
	stdin, err := h.cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := h.cmd.StdoutPipe()
	if err != nil {
		h.cmd.Err = err
		return h.cmd.Start() // it fails, and closes both ends of the first pipe
	}
	h.stdin, h.stdout, h.link = stdin, stdout, newLink(stdout, stdin)
	return nil
}

// awaitCall makes the link from a connection that the helper has yet to make.
func (h *host) awaitCall() error {
	call, err := listen(h.Self, h.PeerTimeout)
	if err != nil {
		return err
	}
	stdout, err := h.cmd.StdoutPipe()
	if err != nil {
		_ = call.Close()
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, stdout)
		call.finish(nil, io.EOF) // the command has ended, so no helper will call
	}()
	h.cmd.Args = append(h.cmd.Args, call.file)
	h.stdin, h.stdout, h.link = call, call, newLink(call, call)
	return nil
}

func unreachable(err error) error { return fmt.Errorf("cannot reach it: %w", node.WithLimit(err)) }

func (h *host) finish(err error) {
	if err != nil {
		h.ports.Event(node.Event{Kind: node.Broken, Rank: node.NoRank, Status: 1, Data: []byte(err.Error())})
	}
	h.ports.Event(node.Event{Kind: node.Done, Rank: node.NoRank})
}

// lost is a host to which there never was a link.
type lost struct{}

func (lost) Send(int, []byte)           {}
func (lost) Signal(int, syscall.Signal) {}

// Send implements launch.Node.
func (h *host) Send(rank int, line []byte) { h.link.put(frame{Kind: send, Rank: rank, Data: line}) }

// Signal implements launch.Node. A host that cannot be reached must not hold up the end of the job.
func (h *host) Signal(rank int, sig syscall.Signal) {
	h.link.put(frame{Kind: deliver, Rank: rank, Signal: sig})
	if rank >= 0 && sig == syscall.SIGKILL || !node.Ends(sig) {
		return
	}
	select {
	case <-h.greeted:
		if sig == syscall.SIGKILL {
			go h.link.watch(killTimeout, func() { h.cut(errors.New("it did not confirm the end of its ranks")) })
		}
	default:
		h.cut(errors.New("the job ended before its helper had started"))
	}
}

// Flush implements launch.Flusher.
func (h *host) Flush() { h.link.sendQueue.Flush() }

// cut ends the link. A helper that can still be reached then kills its ranks, and exits.
func (h *host) cut(cause error) {
	h.cutting.Do(func() {
		h.cause = cause
		close(h.link.closed)
		_ = h.stdin.Close()
		_ = h.stdout.Close()
	})
}

// run returns when the command has ended and all output has been delivered.
func (h *host) run() error {
	if err := h.cmd.Start(); err != nil {
		h.cut(err)
		return unreachable(err)
	}
	pieces := make(chan frame, window)
	var delivering sync.WaitGroup
	delivering.Go(func() {
		for f := range pieces {
			h.ports.Output(f.Rank, f.Stream, f.Data)
			h.link.put(frame{Kind: taken})
		}
	})
	h.cut(h.relay(pieces))
	close(pieces)

	timeout := killTimeout
	if h.cause != nil && !errors.Is(h.cause, io.EOF) {
		timeout = 0
	}
	stopTimer := sys.AfterRunning(context.Background(), timeout, func() { _ = h.cmd.Process.Kill() })
	exit := h.cmd.Wait()
	stopTimer()
	delivering.Wait()
	return h.explain(exit)
}

// relay passes on what the helper says, until the ranks are Done or the link fails.
func (h *host) relay(pieces chan<- frame) error {
	if err := h.awaitGreeting(); err != nil {
		return err
	}
	go h.link.watch(h.silenceLimit(), func() { h.cut(fmt.Errorf("unreachable for %v (peer_timeout)", h.PeerTimeout)) })
	if h.owns(h.spec.StdinRank) {
		go h.feed()
	}
	for {
		f, err := h.link.next()
		switch {
		case err != nil:
			return err
		case f.Kind == event && f.Event.Kind == node.Done:
			return nil
		case f.Kind == event && (h.owns(f.Event.Rank) || f.Event.Kind == node.Broken && f.Event.Rank == node.NoRank):
			h.ports.Skew(time.Since(time.Unix(0, f.Clock)))
			h.ports.Event(f.Event)
		case f.Kind == output && h.owns(f.Rank) && f.Stream <= node.Stderr:
			pieces <- f
		default:
			return errGarbled
		}
	}
}

func (h *host) owns(rank int) bool {
	_, found := slices.BinarySearchFunc(h.spec.Ranks, rank, func(r node.Rank, rank int) int { return r.Rank - rank })
	return found
}

func (h *host) awaitGreeting() error {
	stop := sys.AfterRunning(context.Background(), h.StartTimeout, func() {
		h.cut(fmt.Errorf("its helper did not start within %v (start_timeout)", h.StartTimeout))
	})
	defer stop()
	for {
		line, err := h.link.lines.Next()
		switch {
		case err != nil:
			return err
		case string(line) == greeting:
			close(h.greeted)
			return nil
		case bytes.HasPrefix(line, []byte(greetingPrefix)):
			return errors.New("its farside command is of another version than this one")
		}
	}
}

// feed sends standard input to the rank that reads it.
func (h *host) feed() {
	if h.ports.Stdin != nil {
		stdin, buf := node.InForeground(h.ports.Stdin), make([]byte, 32<<10)
		for {
			n, err := stdin.Read(buf)
			if n > 0 && !h.link.putPiece(frame{Kind: input, Data: buf[:n]}) || err != nil {
				break
			}
		}
	}
	h.link.putPiece(frame{Kind: input})
}

// explain adds what the command had to say to the reason why the link ended.
func (h *host) explain(exit error) error {
	err := h.cause
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		what := "lost its helper"
		select {
		case <-h.greeted:
		default:
			what = "cannot start farside there"
		}
		if err = errors.New(what); exit != nil {
			err = fmt.Errorf("%s (%s: %w)", what, h.Command.Args[0], exit)
		}
	}
	if said := strings.TrimSpace(string(h.stderr)); said != "" {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
