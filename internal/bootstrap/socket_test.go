package bootstrap

import (
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAReadExpiresWhileSignalsKeepArriving(t *testing.T) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	s := &socket{private: ends[0]}
	s.expired.Store(true)

	thread, read := make(chan int), make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- unix.Gettid()
		_, err := s.Read(make([]byte, 1))
		read <- err
	}()
	for reader, deadline := <-thread, time.After(30*time.Second); ; {
		select {
		case err := <-read:
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			return
		case <-time.After(time.Millisecond):
			_ = unix.Tgkill(os.Getpid(), reader, unix.SIGURG) // which Go's runtime takes at any time
		case <-deadline:
			t.Fatal("the read goes on")
		}
	}
}
