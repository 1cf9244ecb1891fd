package probe

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Watch attaches to process pid and draws its histograms on w every interval, and a last time when
// ctx is done, the process ends, or a duration other than 0 has passed since attaching.
// On a terminal each drawing replaces the one before.
func Watch(ctx context.Context, w io.Writer, pid int, interval, duration time.Duration) error {
	p, err := Attach(pid)
	if err != nil {
		return err
	}
	defer func() { _ = p.Close() }()
	start := time.Now()
	var over <-chan time.Time
	if duration > 0 {
		over = time.After(duration)
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	if _, err := fmt.Fprintf(w, "Tracing process %d. Ctrl-C stops tracing, and leaves it running.\n", pid); err != nil {
		return err
	}
	for last := false; !last; {
		state := ""
		select {
		case <-ticker.C:
			last = duration > 0 && time.Since(start) >= duration // spares a second, equal drawing
		case <-over:
			last = true
		case <-ctx.Done():
			last = true
		case <-p.Exited():
			last, state = true, ", until it ended"
		}
		snapshot, err := p.Read()
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%sProcess %d, over %.1f s%s\n%s", separator(w), pid, time.Since(start).Seconds(), state, snapshot); err != nil {
			return err
		}
	}
	return nil
}

// separator returns what comes before a drawing: on a terminal, the codes that clear the screen.
func separator(w io.Writer) string {
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if _, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS); err == nil {
			return "\x1b[H\x1b[J"
		}
	}
	return "\n"
}
