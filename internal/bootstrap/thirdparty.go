package bootstrap

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/statusserver"
)

// causePrinter names a job's failure, once, where no launcher will.
type causePrinter struct {
	named atomic.Bool // this rank or another has said why the job ends
}

func (p *causePrinter) printCause(rank, status int, cause string) {
	if !p.named.Swap(true) && status != 0 {
		fmt.Fprintf(os.Stderr, "farside: rank %d: %s\n", rank, cause)
	}
}

// awaitOutput gives the launcher a moment to read this rank's output, since it drops the rest when it ends the job.
func awaitOutput() {
	unread := func(fd int) bool {
		var stat unix.Stat_t
		n, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
		return err == nil && n > 0 && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
	}
	// It counts turns, so that a pause of the whole host does not use up the launcher's time.
	for turns := grace / 2 / time.Millisecond; turns > 0 && (unread(unix.Stdout) || unread(unix.Stderr)); turns-- {
		time.Sleep(time.Millisecond)
	}
}

// rankStatus answers farside status for one rank, under a launcher that passes on no questions.
type rankStatus struct {
	gathering  atomic.Bool // the rank is in start-up, of which farside run would know without asking
	stopStatus func()
}

func (r *rankStatus) startStatus(s *Session, job string) {
	r.stopStatus = statusserver.StartRank(job, s.rank, s.size, func() []byte {
		if r.gathering.Load() {
			return encode(status.Report{Waits: []status.Wait{status.StartUp(nil)}})
		}
		return listener{s}.Report()
	})
}

// notAllStarted is how an allgather times out under a launcher that cannot say who is missing.
const notAllStarted = "not every rank started the library"

func timedOut(what string, timeout time.Duration) error {
	return fmt.Errorf("%s within %v (start_timeout)", what, timeout)
}
