package soak

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

const (
	faultRanks = 3
	verified   = "verified\n"
	patience   = time.Minute
)

func runLauncher(settings []string) {
	job := launcher.Job{
		Programs: []launcher.Program{{Ranks: faultRanks, Path: os.Args[0], Args: []string{"role", "rank"}}},
		Settings: settings, Stdout: os.Stdout, Stderr: os.Stderr, Foreground: true,
	}
	if err := job.Run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "job:", err)
		os.Exit(launcher.ExitStatus(err))
	}
}

func runRank([]string) {
	var opts []wpool.Option
	if os.Getenv("FARSIDE_HOST") != "" && os.Getenv("FARSIDE_RANK") == "0" {
		opts = append(opts, wpool.Set("host", "other"))
	}
	shmem.Main(func(world *shmem.Team) error {
		if err := workload(world, seed(), 1); err != nil {
			return err
		}
		_, err := fmt.Print(verified)
		return err
	}, opts...)
}

// trial is one job under a launcher of its own.
type trial struct {
	cmd    *exec.Cmd
	mark   string // in the environment of each of its processes
	tmp    string
	output bytes.Buffer
}

func startTrial(t *testing.T, path string, settings ...string) *trial {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &trial{tmp: t.TempDir(), cmd: exec.CommandContext(ctx, must(os.Executable()), append([]string{"role", "launcher"}, settings...)...)}
	r.mark = "TMPDIR=" + r.tmp
	r.cmd.Env = append(os.Environ(), r.mark, path)
	r.cmd.Stdout, r.cmd.Stderr, r.cmd.WaitDelay = &r.output, &r.output, patience
	require.NoError(t, r.cmd.Start())
	return r
}

// processes returns the trial's live processes whose environment has the entry, as pidfds.
func (r *trial) processes(entry string) (pidfds []int) {
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		has := func() bool {
			environ, _ := os.ReadFile(dir + "/environ")
			return bytes.Contains(environ, []byte(r.mark+"\x00")) && bytes.Contains(environ, []byte(entry+"\x00"))
		}
		if !has() {
			continue
		}
		if fd, err := unix.PidfdOpen(must(strconv.Atoi(filepath.Base(dir))), 0); err == nil && has() {
			pidfds = append(pidfds, fd)
		} else if err == nil {
			_ = unix.Close(fd)
		}
	}
	return pidfds
}

// strike sends a signal to a rank, or to the launcher if the rank is negative.
func (r *trial) strike(rank int, signal syscall.Signal) {
	if rank < 0 {
		_ = r.cmd.Process.Signal(signal)
		return
	}
	for _, fd := range r.processes(fmt.Sprint("FARSIDE_RANK=", rank)) {
		_ = unix.PidfdSendSignal(fd, signal, nil, 0)
		_ = unix.Close(fd)
	}
}

// finish waits for the job, and checks what must hold however it ended.
func (r *trial) finish(t *testing.T) (succeeded bool) {
	began := time.Now()
	err := r.cmd.Wait()
	output := r.output.String()
	require.Less(t, time.Since(began), patience/2, "the job hung:\n%s", output)
	assert.NotContains(t, output, errWrong.Error())
	assert.NotContains(t, output, "goroutine 1 [", "a rank crashed")
	if err == nil {
		assert.Equal(t, faultRanks, strings.Count(output, verified), output)
	}
	for _, fd := range r.processes(r.mark) {
		exit := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		for _, err := unix.Poll(exit, 10_000); err == unix.EINTR; { //nolint:errorlint // a bare errno
			_, err = unix.Poll(exit, 10_000)
		}
		assert.NotZero(t, exit[0].Revents, "a process outlived its launcher")
		_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
		_ = unix.Close(fd)
	}
	assert.Empty(t, must(os.ReadDir(r.tmp)))
	return err == nil
}

func needNativeExec(t *testing.T) {
	if emulator := os.Getenv("FARSIDE_TEST_EXEC"); emulator != "" {
		rig.Need(t, "native", fmt.Errorf("this binary runs under %s", emulator))
	}
}

func TestFaultsAtRandomMoments(t *testing.T) {
	needNativeExec(t)
	paths := []string{"FARSIDE_TRANSPORTS=shm", "FARSIDE_SHM_DIRECT=false", "FARSIDE_TRANSPORTS=tcp", "FARSIDE_HOST=one"}
	lasts := map[string]time.Duration{}
	for _, path := range paths {
		began, r := time.Now(), startTrial(t, path)
		require.True(t, r.finish(t), r.output.String())
		lasts[path] = time.Since(began)
	}
	random := rand.New(rand.NewPCG(seed(), 0))
	for i := range length(16, 500) {
		path, rank, signal := paths[i%len(paths)], random.IntN(faultRanks+1)-1, unix.SIGKILL
		if random.IntN(8) == 0 {
			signal = unix.SIGSTOP
		}
		// A third of the moments fall in start-up, and a third around closing.
		moment := []float64{0.2 * random.Float64(), random.Float64(), 0.8 + 0.3*random.Float64()}[random.IntN(3)]
		t.Run(fmt.Sprintf("%d %v rank %d at %.2f %s", i, signal, rank, moment, path), func(t *testing.T) {
			var settings []string
			if rank >= 0 && signal == unix.SIGSTOP { // in any other trial, a rank that is only slow must not count as lost
				settings = append(settings, "peer_timeout=1500ms")
			}
			r := startTrial(t, path, settings...)
			time.Sleep(time.Duration(moment * float64(lasts[path])))
			r.strike(rank, signal)
			resumed := rank < 0 && signal == unix.SIGSTOP
			if resumed { // only its owner can end a stopped launcher, and the job then goes on
				time.Sleep(lasts[path])
				r.strike(rank, unix.SIGCONT)
			}
			switch succeeded := r.finish(t); {
			case resumed:
				assert.True(t, succeeded, r.output.String())
			case !succeeded && rank >= 0:
				assert.Regexp(t, fmt.Sprintf(`job: .*rank %d\b`, rank), r.output.String())
			}
		})
	}
}
