package progress

import (
	"os"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// A watchdog ends the progress thread's timed sleep unless waiters keep putting it off. That costs them a system call
// now and then, where a thread that woke to look for itself would cost them several context switches.
//
// The thread waits for it in Go's poller. A short blocking call, made again and again, would keep
// Go's monitor thread waking every 20 µs on the waiters' CPUs.
type watchdog struct {
	timer   *os.File // a timerfd
	fd      int
	period  time.Duration
	running atomic.Bool // or expired

	// Under the polling lock.
	spins   int32 // since the last look at the clock
	renewAt int64
}

// spinsPerLook spreads the cost of reading the clock.
const spinsPerLook = 128

func newWatchdog(period time.Duration) (*watchdog, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	return &watchdog{timer: os.NewFile(uintptr(fd), "watchdog"), fd: fd, period: period}, nil
}

// feed is told of each poll by a waiter, and what that cost.
func (w *watchdog) feed(spins int32) {
	if w.spins += spins; w.spins >= spinsPerLook {
		w.renew()
	}
}

func (w *watchdog) renew() {
	w.spins = 0
	if now := sys.Nanotime(); now >= w.renewAt {
		w.start(now)
	}
}

// start and stop are called under the polling lock.
func (w *watchdog) start(now int64) {
	w.renewAt = now + int64(w.period)*3/4
	w.set()
}

func (w *watchdog) stop() {
	if w.running.Swap(false) {
		sys.SetTimer(w.fd, 0)
	}
}

func (w *watchdog) set() {
	w.running.Store(true)
	sys.SetTimer(w.fd, w.period)
}

// wait returns true after a period in which nobody fed it, or false if it is interrupted.
func (w *watchdog) wait() bool {
	w.set()
	var expirations [8]byte
	_, err := w.timer.Read(expirations[:])
	return err == nil
}

// interrupt ends every wait until the next reset.
func (w *watchdog) interrupt() { _ = w.timer.SetReadDeadline(time.Unix(1, 0)) }
func (w *watchdog) reset()     { _ = w.timer.SetReadDeadline(time.Time{}) }
