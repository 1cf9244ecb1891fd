package scratch

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// buildTime is enough for a command that builds the C libraries with nothing cached.
const buildTime = 8 * time.Minute

// A Result is what a command printed, and its exit status, which is -1 if a signal killed it.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Output returns all of the standard output, and then all of the standard error.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// RunWithin runs a command in the directory. Leading words of the form NAME=value go into its environment.
// The test fails if the command cannot start, or lasts longer than the limit.
func RunWithin(t testing.TB, limit time.Duration, words ...string) Result {
	t.Helper()
	env := os.Environ()
	for ; strings.Contains(words[0], "="); words = words[1:] {
		env = append(env, words[0])
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, env, &stdout, &stderr, time.Second
	err := cmd.Run()
	if errors.As(err, new(*exec.ExitError)) {
		err = ctx.Err()
	}
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", words, err, &stdout, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run is [RunWithin], with time to build the C libraries.
func Run(t testing.TB, words ...string) Result {
	t.Helper()
	return RunWithin(t, buildTime, words...)
}

// Succeed is [Run] for a command that must exit with 0.
func Succeed(t testing.TB, words ...string) Result {
	t.Helper()
	r := Run(t, words...)
	if r.Status != 0 {
		t.Fatalf("%v: status %d\n%s", words, r.Status, r.Output())
	}
	return r
}

// Isolated wraps a job's command line, so that the job has only loopback and no rank outlives it. It needs root.
func Isolated(words ...string) []string {
	return append([]string{
		"unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child",
		"sh", "-c", `hostname localhost && ip link set lo up && "$@"`, "sh",
	}, words...)
}
