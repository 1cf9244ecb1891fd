package engine_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
)

// fullPipe returns the path of a file to which a write blocks until the test ends.
func fullPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "trace")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	page := make([]byte, 4096)
	for err == nil {
		_, err = unix.Write(fd, page)
	}
	require.ErrorIs(t, err, unix.EAGAIN)
	t.Cleanup(func() {
		for n := 1; n > 0; {
			n, _ = unix.Read(fd, page)
		}
		assert.NoError(t, unix.Close(fd))
	})
	return path
}

// Rank 1 is gone long before rank 0 gives the trace up. That is a result of the abort, and no loss to outlive.
func TestAnAbortEndsAWaitWhenTheTraceCannotBeWritten(t *testing.T) {
	t.Parallel()
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8)
		if j.me == 1 {
			j.awaitCount(1)
			j.Abort(7, errors.New("enough"))
			return
		}
		_ = j.h.Signal(&j.remotes[1], 0, add(1))
		assert.EqualError(t, j.Wait(&engine.Wait{}, never), "rank 1 ended the job: enough")
	}, launchtest.Set("trace", fullPipe(t)), launchtest.Set("peer_failure", "report"), launchtest.Timeout(time.Minute))
}
