package probe

import (
	"bufio"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func build(t *testing.T, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "target")
	args := append(append([]string{"build", "-buildvcs=false", "-o", path}, flags...), "./testdata/target")
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return path
}

type target struct {
	pid int
	in  io.WriteCloser
	out *bufio.Scanner
}

func start(t *testing.T, name string, args ...string) *target {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, name, args...)
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	require.NoError(t, errors.Join(errIn, errOut, cmd.Start()))
	p := &target{cmd.Process.Pid, in, bufio.NewScanner(out)}
	require.True(t, p.out.Scan(), "the target did not start")
	return p
}

func (p *target) round(t *testing.T) {
	t.Helper()
	_, err := fmt.Fprintln(p.in)
	require.NoError(t, err)
	require.True(t, p.out.Scan(), "the target died")
}

// rest returns what the process prints from now until it ends.
func (p *target) rest() string {
	var text strings.Builder
	for p.out.Scan() {
		text.WriteString(p.out.Text() + "\n")
	}
	return text.String()
}

// oneRound is what the target's four threads mark.
func oneRound() *Snapshot {
	var s Snapshot
	s[FlushWaits][11] = Bucket{100, 100 * 1500}
	s[LockWaits][20] = Bucket{4, 4 * (1<<20 - 1)}
	s[LockWaits][21] = Bucket{4, 4 << 20}
	s[BarrierWaits][33] = Bucket{4, 20e9}
	s[OtherWaits][0] = Bucket{4, 0}
	s[OtherWaits][1] = Bucket{4, 4}
	s[Registrations][41] = Bucket{4, 4 << 40}
	s[Releases][13] = Bucket{4, 4 * 4096}
	return &s
}

func attach(t *testing.T, pid int) *Probe {
	t.Helper()
	p, err := Attach(pid)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func requireCounts(t *testing.T, want *Snapshot, p *Probe) {
	t.Helper()
	got, err := p.Read()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func needKernel(t *testing.T) {
	t.Helper()
	_, err := os.Stat("/sys/bus/event_source/devices/uprobe")
	rig.Need(t, "ebpf", err)
	counts, err := newCounts()
	rig.Need(t, "ebpf", err)
	defer counts.Close()
	program, err := markers[0].load(counts)
	if errors.Is(err, unix.EPERM) { // anything else is our bug, which the test will show
		rig.Need(t, "ebpf", err)
	}
	_ = program.Close()
}

func TestCountsEveryThreadOfOneProcess(t *testing.T) {
	needKernel(t)
	path := build(t, "-ldflags=-s")
	first, second := start(t, path), start(t, path)
	require.NoError(t, os.Remove(path), "as go run does")
	first.round(t) // too early to count

	one, two := attach(t, first.pid), attach(t, second.pid)
	first.round(t)
	requireCounts(t, oneRound(), one)
	requireCounts(t, &Snapshot{}, two)

	require.NoError(t, two.Close())
	second.round(t) // it survives being left
	select {
	case <-one.Exited():
		t.Fatal("exited while running")
	default:
	}
	require.NoError(t, first.in.Close())
	<-one.Exited()
	requireCounts(t, oneRound(), one)
}

// The command is run as a user would run it, with privilege and without.
func TestCommand(t *testing.T) {
	rig.OnRequest(t, "ebpf")
	dir, err := os.MkdirTemp("", "farside-probe") // t.TempDir's parent is closed to other users
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", dir, "../..", "./testdata/target", "./testdata/rank").CombinedOutput()
	require.NoError(t, err, "%s", out)
	farside, program := filepath.Join(dir, "farside"), filepath.Join(dir, "target")

	t.Run("until the process ends", func(t *testing.T) {
		process := start(t, program)
		tracer := start(t, farside, "trace", "--interval", "1h", strconv.Itoa(process.pid))
		process.round(t)
		require.NoError(t, process.in.Close())
		require.Contains(t, tracer.rest(), "until it ended\n"+oneRound().String())
	})
	t.Run("a real rank", func(t *testing.T) {
		process := start(t, filepath.Join(dir, "rank"))
		tracer := start(t, farside, "trace", "--interval", "1h", strconv.Itoa(process.pid))
		process.round(t)
		require.NoError(t, process.in.Close())
		drawn := tracer.rest()
		require.Contains(t, drawn, "registrations: 2, mean 1.5 MiB, total 3 MiB")
		require.Contains(t, drawn, "releases: 2, mean 1.5 MiB, total 3 MiB")
		require.NotContains(t, drawn, "other waits: none")
	})
	t.Run("live, until Ctrl-C", func(t *testing.T) {
		process := start(t, program)
		tracer := start(t, farside, "trace", "--interval", "20ms", strconv.Itoa(process.pid))
		process.round(t)
		for !strings.HasPrefix(tracer.out.Text(), "releases: 4,") {
			require.True(t, tracer.out.Scan())
		}
		require.NoError(t, unix.Kill(tracer.pid, unix.SIGINT))
		require.Contains(t, tracer.rest(), oneRound().String())
		process.round(t)
	})
	t.Run("for a time", func(t *testing.T) {
		tracer := start(t, farside, "trace", "--duration", "10ms", strconv.Itoa(start(t, program).pid))
		require.Contains(t, tracer.rest(), new(Snapshot).String())
	})
	t.Run("without privilege", func(t *testing.T) {
		asNobody := []string{"--reuid=65534", "--regid=65534", "--clear-groups"}
		process := start(t, "setpriv", append(asNobody, program)...)
		args := slices.Concat(asNobody, []string{farside, "trace", "--duration", "1s", strconv.Itoa(process.pid)})
		out, err := exec.CommandContext(t.Context(), "setpriv", args...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), ErrPrivilege.Error())
	})
}

func TestEveryWayToBuild(t *testing.T) {
	rig.OnRequest(t, "ebpf")
	for _, flags := range [][]string{
		{"-ldflags=-w"},
		{"-ldflags=-s -linkmode=external"},
		{"-ldflags=-s", "-buildmode=pie"},
		{"-ldflags=-s -linkmode=external", "-buildmode=pie"},
		{"-ldflags=-s", "-race"},
	} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			process := start(t, build(t, flags...))
			p := attach(t, process.pid)
			process.round(t)
			requireCounts(t, oneRound(), p)
		})
	}
}

func TestFindsMarkersInASharedLibrary(t *testing.T) {
	rig.OnRequest(t, "ebpf")
	library := build(t, "-buildmode=c-shared", "-ldflags=-s")
	process := start(t, "env", "LD_PRELOAD="+library, "sh", "-c", "echo ready; read line")
	path, offsets, err := findMarkers(process.pid)
	require.NoError(t, err)
	require.Contains(t, path, library)

	f, err := elf.Open(library)
	require.NoError(t, err)
	defer f.Close()
	text := f.Section(".text")
	ret := map[string][]byte{"amd64": {0xc3}, "arm64": {0xc0, 0x03, 0x5f, 0xd6}}[runtime.GOARCH]
	require.Len(t, offsets, len(markers))
	for name, offset := range offsets {
		code := make([]byte, len(ret))
		_, err := text.ReadAt(code, int64(offset-text.Offset))
		require.NoError(t, err)
		require.Equal(t, ret, code, "%s is one instruction", name)
	}
	attach(t, process.pid)
}

func TestRefusesWhatIsNotARank(t *testing.T) {
	_, err := Attach(start(t, "sh", "-c", "echo ready; read line").pid)
	require.ErrorIs(t, err, ErrNotRank)
	for _, pid := range []int{0, -1, 1 << 30, 1<<32 + os.Getpid()} {
		_, err = Attach(pid)
		require.ErrorIs(t, err, unix.ESRCH)
	}
}

func TestDrawing(t *testing.T) {
	var s Snapshot
	s[LockWaits][11] = Bucket{80, 120_000}
	s[LockWaits][21] = Bucket{1, 1_500_000}
	s[Releases][13] = Bucket{2, 8192}
	require.Equal(t, `flush waits: none
lock waits: 81, mean 20 µs, total 1.62 ms
    1.02 µs to 2.05 µs          80  ########################################
    1.05 ms to 2.1 ms            1  #
barrier waits: none
other waits: none
registrations: none
releases: 2, mean 4 KiB, total 8 KiB
      4 KiB to 8 KiB             2  ########################################
`, s.String())
}
