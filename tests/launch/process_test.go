package launch

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/logs"
)

// deadline bounds every wait in these tests. It is generous, since it matters only when one fails.
const deadline = 30 * time.Second

// words flattens strings and lists of strings into a command line.
func words(parts ...any) []string {
	var line []string
	for _, part := range parts {
		if list, ok := part.([]string); ok {
			line = append(line, list...)
		} else {
			line = append(line, part.(string))
		}
	}
	return line
}

// process is a command whose descendants can be found by a mark in their environment.
type process struct {
	*exec.Cmd
	t              testing.TB
	mark           string
	stdout, stderr logs.Buffer
	done           chan struct{}
}

func command(t testing.TB, parts ...any) *process {
	line := words(parts...)
	p := &process{Cmd: exec.Command(line[0], line[1:]...), t: t, mark: "FARSIDE_TEST_MARK=" + rand.Text(), done: make(chan struct{})}
	p.Env = append(slices.DeleteFunc(os.Environ(), func(e string) bool {
		return strings.HasPrefix(e, "SLURM_") || strings.HasPrefix(e, "GOMAXPROCS=")
	}), p.mark, "GORACE=atexit_sleep_ms=0")
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.Stdout, p.Stderr, p.WaitDelay = &p.stdout, &p.stderr, deadline
	return p
}

// job is a farside run command.
func job(t testing.TB, parts ...any) *process { return command(t, farside(t), "run", words(parts...)) }

func (p *process) with(env ...string) *process {
	p.Env = append(p.Env, env...)
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	require.NoError(p.t, p.Start())
	go func() { _ = p.Wait(); close(p.done) }()
	p.t.Cleanup(func() {
		_ = p.Process.Kill() // a daemon may have written over its environment
		// A job that is still ending would show in a later test's farside status.
		p.await("the rest to be killed", func() bool {
			left := p.survivors()
			for _, pid := range left {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			return len(left) == 0
		})
		<-p.done
	})
	return p
}

// wait returns the exit status, as a shell would give it.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(deadline):
		p.t.Fatalf("%v hangs\n%s", p.Args, p.transcript())
	}
	if ws := p.ProcessState.Sys().(syscall.WaitStatus); ws.Signaled() {
		return 128 + int(ws.Signal())
	}
	return p.ProcessState.ExitCode()
}

// expect starts the command if need be, and requires its status, pieces of its standard error, and that it leaves no process.
func (p *process) expect(status int, complaints ...string) *process {
	p.t.Helper()
	if p.Process == nil {
		p.start()
	}
	require.Equal(p.t, status, p.wait(), p.transcript())
	p.expectComplaints(complaints...)
	p.expectNoSurvivors()
	return p
}

func (p *process) expectComplaints(complaints ...string) {
	p.t.Helper()
	for _, complaint := range complaints {
		require.Contains(p.t, p.stderr.String(), complaint)
	}
}

func (p *process) expectNoSurvivors() {
	p.t.Helper()
	p.await("every process to end", func() bool { return len(p.survivors()) == 0 })
}

func (p *process) await(what string, done func() bool) {
	p.t.Helper()
	for began := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > deadline {
			p.t.Fatalf("gave up waiting for %s\n%s", what, p.transcript())
		}
	}
}

// ready starts the job, waits until n ranks have printed "ready RANK PID", and returns their process ids.
func (p *process) ready(n int) []int {
	p.t.Helper()
	if p.Process == nil {
		p.start()
	}
	pids := make([]int, n)
	p.await("the ranks to be ready", func() bool {
		for _, line := range p.lines() {
			if f := strings.Fields(line); len(f) == 3 && f[0] == "ready" {
				rank, _ := strconv.Atoi(f[1])
				pids[rank], _ = strconv.Atoi(f[2])
			}
		}
		return !slices.Contains(pids, 0)
	})
	return pids
}

func (p *process) signal(sig syscall.Signal) { require.NoError(p.t, p.Process.Signal(sig)) }

// lines is the standard output so far, sorted.
func (p *process) lines() []string {
	return slices.Sorted(strings.FieldsFuncSeq(p.stdout.String(), func(r rune) bool { return r == '\n' }))
}

func (p *process) transcript() string {
	tail := func(s string) string { return s[max(0, len(s)-4000):] }
	return "standard output:\n" + tail(p.stdout.String()) + "\nstandard error:\n" + tail(p.stderr.String())
}

// survivors lists the live processes that this command has started.
func (p *process) survivors() []int {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	var pids []int
	for _, dir := range dirs {
		if pid, _ := strconv.Atoi(filepath.Base(dir)); p.started(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (p *process) started(pid int) bool {
	env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(env, []byte(p.mark))
}

func sh(script string) []string { return []string{"sh", "-c", script} }

// sayReady is the shell's way to print what ready waits for.
const sayReady = `echo ready $FARSIDE_RANK $$; `

func requireEmptyDir(t testing.TB, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
