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
//
// A program that leaves the library for much of a period may be spinning on its own memory, for a write that only the
// thread can deliver. So such an absence makes the periods short for a while. One whose absences are all brief never pays for that.
type watchdog struct {
	timer       *os.File // a timerfd
	fd          int
	long, short time.Duration // the periods
	shortUntil  atomic.Int64
	fedAt       atomic.Int64 // when a waiter last looked at the clock
	running     atomic.Bool  // or expired

	// Under the polling lock.
	spins   int32 // since the last look at the clock
	renewAt int64
}

const (
	// spinsPerLook spreads the cost of reading the clock.
	spinsPerLook = 128
	// A poll that was fruitful may have taken long, and counts for longPoll empty ones. So does one of kernelPoll spins
	// or more, which enters the kernel, and may move data there without saying so.
	longPoll, kernelPoll = 16, 8
	// A long period is shortDivisor short ones, and those go on for shortFor long ones.
	shortDivisor, shortFor = 10, 32
)

func newWatchdog(long, short time.Duration) (*watchdog, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	return &watchdog{timer: os.NewFile(uintptr(fd), "watchdog"), fd: fd, long: long, short: short}, nil
}

func (w *watchdog) period(now int64) time.Duration {
	if now < w.shortUntil.Load() {
		return w.short
	}
	return w.long
}

// expired is called by the thread. A waiter that is in the middle of a long poll is not away, and short periods disturb it.
func (w *watchdog) expired(duringPoll bool) {
	if now := sys.Nanotime(); duringPoll {
		w.shortUntil.Store(0)
	} else if now-w.fedAt.Load() >= int64(w.long/2) {
		w.shortUntil.Store(now + shortFor*int64(min(w.long, time.Second)))
	}
}

// feed is told of each poll by a waiter, and what that cost.
func (w *watchdog) feed(spins int32) {
	if w.spins += spins; w.spins >= spinsPerLook {
		w.renew()
	}
}

func (w *watchdog) renew() {
	w.spins = 0
	now := sys.Nanotime()
	if w.fedAt.Store(now); now >= w.renewAt {
		w.start(now)
	}
}

// start and stop are called under the polling lock.
func (w *watchdog) start(now int64) {
	period := w.period(now)
	w.fedAt.Store(now)
	w.renewAt = now + int64(period)*3/4
	w.set(period)
}

func (w *watchdog) stop() {
	if w.running.Swap(false) {
		sys.SetTimer(w.fd, 0)
	}
}

func (w *watchdog) set(period time.Duration) {
	w.running.Store(true)
	sys.SetTimer(w.fd, period)
}

// wait returns true after a period in which nobody fed it, or false if it is interrupted.
func (w *watchdog) wait() bool {
	w.set(w.period(sys.Nanotime()))
	var expirations [8]byte
	_, err := w.timer.Read(expirations[:])
	return err == nil
}

// interrupt ends every wait until the next reset.
func (w *watchdog) interrupt() { _ = w.timer.SetReadDeadline(time.Unix(1, 0)) }
func (w *watchdog) reset()     { _ = w.timer.SetReadDeadline(time.Time{}) }
