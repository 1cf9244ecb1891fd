package launcher_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/launcher"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shell(ranks int, script string) *launcher.Job {
	return &launcher.Job{Programs: []launcher.Program{{Ranks: ranks, Path: "sh", Args: []string{"-c", script}}}, Timeout: time.Minute}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestCancelling(t *testing.T) {
	reason := errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	job := shell(3, "echo up; sleep 1000")
	job.Stdout = writerFunc(func([]byte) { cancel(reason) })
	require.ErrorIs(t, job.Run(ctx), reason)
}

func TestTimeout(t *testing.T) {
	job := shell(2, "sleep 1000")
	job.Timeout = time.Millisecond
	err := job.Run(t.Context())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, 124, launcher.ExitStatus(err))
}

func TestABlockedWriterDoesNotOutlastCancellingOrATimeout(t *testing.T) {
	for _, want := range []error{context.Canceled, context.DeadlineExceeded} {
		t.Run(want.Error(), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			job := shell(2, "yes")
			if errors.Is(want, context.DeadlineExceeded) {
				job.Timeout, cancel = 200*time.Millisecond, func() {}
			}
			var writes atomic.Int64
			job.Stdout = writerFunc(func([]byte) { writes.Add(1); cancel(); <-t.Context().Done() })
			t.Cleanup(func() {
				time.Sleep(50 * time.Millisecond) // time for a wrong write to show
				require.LessOrEqual(t, writes.Load(), int64(1), "no write may begin after Run has returned")
			})
			require.ErrorIs(t, job.Run(ctx), want)
		})
	}
}

// Programs that farside cc has linked load the library from the same cache.
func TestBuildingSparesTheRestOfTheCache(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("PATH", "") // the cache is tidied before the go command is looked for
	library, stale := filepath.Join(cache, "farside", "c"), filepath.Join(cache, "farside", "go", "stale")
	for _, dir := range []string{library, stale} {
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, os.Chtimes(dir, time.Time{}, time.Now().AddDate(0, -1, 0)))
	}
	_, err := launcher.Resolve(t.Context(), ".")
	require.ErrorIs(t, err, exec.ErrNotFound)
	require.DirExists(t, library)
	require.NoDirExists(t, stale)
}

// The parent-death signal follows the thread that forked, and a goroutine that exits while locked ends its thread.
func TestRanksSurviveTheEndOfThreads(t *testing.T) {
	input, typing := io.Pipe()
	job := shell(4, "echo up; cat; sleep 0.2")
	job.Stdin = input
	job.Stdout = writerFunc(func([]byte) {
		var locked, ended sync.WaitGroup
		locked.Add(64)
		for range 64 {
			ended.Go(func() { runtime.LockOSThread(); locked.Done(); locked.Wait() })
		}
		ended.Wait()
		_ = typing.Close()
	})
	require.NoError(t, job.Run(t.Context()))
}

// descriptors lists each open descriptor's number and file.
func descriptors(t *testing.T) (open []string) {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	for _, entry := range entries {
		if file, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			open = append(open, entry.Name()+" "+file)
		}
	}
	return open
}

func TestJobsShareAProcessAndLeakNothing(t *testing.T) {
	// A finalizer would hide a leak.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	require.NoError(t, shell(1, "true").Run(t.Context())) // the runtime opens its poller
	before := descriptors(t)
	stranger := exec.Command("sh", "-c", "exit 9")
	require.NoError(t, stranger.Start())

	var jobs sync.WaitGroup
	for range 4 {
		jobs.Go(func() {
			var out strings.Builder
			job := shell(5, "echo x; echo x >&2")
			job.Stdout, job.Stderr = &out, &out
			assert.NoError(t, job.Run(t.Context()))
			assert.Equal(t, strings.Repeat("x\n", 10), out.String())

			job.Programs = append(job.Programs, launcher.Program{Ranks: 2, Path: "/no/such/program"})
			assert.Equal(t, 127, launcher.ExitStatus(job.Run(t.Context())))
		})
	}
	jobs.Wait()
	require.EqualError(t, stranger.Wait(), "exit status 9", "the launcher must reap only its own ranks")
	require.Subset(t, before, descriptors(t)) // an earlier test's job may have been closing its own
}

func TestBadJobsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*launcher.Job){
		"no program":        func(j *launcher.Job) { j.Programs = nil },
		"has no path":       func(j *launcher.Job) { j.Programs[0].Path = "" },
		"from 1 to":         func(j *launcher.Job) { j.Programs[0].Ranks = -1 },
		"is not given":      func(j *launcher.Job) { j.Programs[0].Ranks = 0 },
		"is not NAME=value": func(j *launcher.Job) { j.Env = []string{"NAME"} },
		"peer_failure":      func(j *launcher.Job) { j.Settings = []string{"peer_failur=report"} },
		"needs at least 1":  func(j *launcher.Job) { j.Hosts = []launcher.Host{{Name: "localhost"}} },
		"unknown mapping":   func(j *launcher.Job) { j.MapBy = 9 },
		"unknown binding":   func(j *launcher.Job) { j.BindTo = 9 },
	} {
		job := shell(1, "true")
		spoil(job)
		require.ErrorContains(t, job.Run(t.Context()), want)
	}
}
