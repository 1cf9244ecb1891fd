package capi

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

// misuses gives, for each way of endings.c, the routine and what is said about it.
var misuses = map[string][2]string{
	"pe":          {"shmem_long_p", "there is no PE 3: the job has PEs 0 to 2"},
	"negative-pe": {"shmem_long_atomic_inc", "there is no PE -1"},
	"stack":       {"shmem_long_put", "is not a symmetric address"},
	"constant":    {"shmem_long_p", "the address of a constant"},
	"overrun":     {"shmem_getmem", "past the end of symmetric memory"},
	"overflow":    {"shmem_long_put", "past the end of symmetric memory"},
	"stride":      {"shmem_long_iput", "past the end of symmetric memory"},
	"null":        {"shmem_putmem", "null pointer"},
	"misaligned":  {"shmem_long_atomic_add", "not aligned to 8 bytes"},
	"cmp":         {"shmem_long_wait_until", "99 is not a SHMEM_CMP_ constant"},
	"wait-stack":  {"shmem_long_wait_until", "is not a symmetric address"},
	"signal":      {"shmem_putmem_signal", "the signal operator is 99"},
	"invalid-ctx": {"shmem_ctx_long_p", "SHMEM_CTX_INVALID"},
	"dead-ctx":    {"shmem_ctx_long_p", "the context has been destroyed"},
	"dead-team":   {"shmem_team_sync", "the team has been destroyed"},
	"world":       {"shmem_team_destroy", "predefined team"},
	"set":         {"shmem_barrier", "does not fit a job of 3 PEs"},
	"outsider":    {"shmem_barrier", "the caller is not in the active set"},
	"root":        {"shmem_broadcastmem", "there is no PE 3"},
	"count":       {"shmem_long_sum_to_all", "negative or too large: -1"},
	"unmapped":    {"shmem_long_sum_to_all", "cannot access the memory at 0x"},
	"unlock":      {"shmem_clear_lock", "lock"},
}

func TestEndings(t *testing.T) {
	program := compile(t, "endings.c")
	for _, p := range []placement{direct, tcp} {
		end := func(name, how string, check func(t *testing.T, r scratch.Result)) {
			t.Run(p.name+"/"+name+how, func(t *testing.T) {
				t.Parallel()
				r := scratch.Run(t, p.command(t, program, how)...)
				require.NotContains(t, r.Stderr, "goroutine")
				check(t, r)
			})
		}
		for how, want := range misuses {
			end("misuse/", how, func(t *testing.T, r scratch.Result) {
				require.Equal(t, 1, r.Status)
				require.Regexp(t, oneLine(want[0]+" on PE 1: ", want[1]), r.Stderr)
				requireFlushed(t, r)
			})
		}
		for _, status := range []int{0, 7} {
			end("global-", fmt.Sprint("exit", status), func(t *testing.T, r scratch.Result) {
				require.Equal(t, status, r.Status, r.Stderr)
				require.Contains(t, r.Stdout, "handler;")
				requireFlushed(t, r)
			})
		}
		for how, want := range map[string]string{
			"early":                  "shmem_quiet on PE .: called before shmem_init",
			"late":                   "shmem_long_p on PE 1: called before shmem_init or after shmem_finalize",
			"free":                   "shmem_free on PE .: no block of the symmetric heap starts at",
			"return":                 "rank 1",
			"operations":             "with Sum, and rank 1 .*with Max",
			"long-double-operations": "with Sum, and rank 1 .*with Max",
			"types":                  "int64.*, and rank 1 .*float64",
			"crash":                  "rank 1 .*(SIGSEGV|segmentation)",
		} {
			end("", how, func(t *testing.T, r scratch.Result) {
				require.NotContains(t, []int{0, 124}, r.Status, r.Stderr)
				require.Regexp(t, want, r.Stderr)
			})
		}
	}
	t.Run("a reported loss ends a polling loop", func(t *testing.T) {
		began := time.Now()
		r := scratch.Run(t, placement{hosts: []int{3}, settings: []string{"peer_failure=report"}}.command(t, program, "polled")...)
		require.Less(t, time.Since(began), time.Minute, "only the launcher's timeout ended the job")
		require.Equal(t, 1, r.Status)
		require.Contains(t, r.Stderr, "rank 1 exited")
	})
	t.Run("no launcher", func(t *testing.T) {
		r := scratch.Run(t, program, "stack")
		require.Equal(t, 1, r.Status)
		require.Regexp(t, oneLine("shmem_long_put on PE 0: ", "not a symmetric address"), r.Stderr)
		require.Equal(t, scratch.Result{Stdout: "buffered 0;handler;", Status: 7}, scratch.Run(t, program, "exit7"))
	})
}

func TestAWaitFailsOnlyWhenNothingCanSatisfyIt(t *testing.T) {
	program := compile(t, "unanswered.c")
	var jobs sync.WaitGroup // all at once, since they mostly sleep
	defer jobs.Wait()
	start := func(p placement, how string, check func(t *testing.T, r scratch.Result)) {
		jobs.Go(func() {
			t.Run(p.name+"/"+how, func(t *testing.T) { check(t, scratch.Run(t, p.command(t, program, how)...)) })
		})
	}
	fails := func(p placement, how, routine string) {
		start(p, how, func(t *testing.T, r scratch.Result) {
			require.Equal(t, 1, r.Status, r.Stderr)
			require.Regexp(t, oneLine(routine+" on PE 0: ", "nothing can satisfy the wait any more"), r.Stderr)
		})
	}
	for _, p := range []placement{direct, tcp} {
		fails(p, "never", "shmem_long_wait_until")
		fails(p, "signal", "shmem_signal_wait_until")
	}
	fails(direct, "ended-child", "shmem_long_wait_until")
	fails(direct, "crash-handler", "shmem_long_wait_until")
	// Debian's libfabric links PSM, whose library sets handlers for SIGINT and SIGTERM as it loads. They must not stay.
	fails(placement{name: "ofi", hosts: []int{2}, settings: []string{"transports=ofi", "ofi.provider=tcp", "ofi.domain=lo"}}, "never", "shmem_long_wait_until")
	for _, how := range []string{"own-thread", "closers-thread", "child", "alarm"} {
		start(direct, how, func(t *testing.T, r scratch.Result) { require.Equal(t, scratch.Result{Stdout: "satisfied\n"}, r) })
	}
}

func oneLine(parts ...string) string {
	for i := range parts {
		parts[i] = regexp.QuoteMeta(parts[i])
	}
	return `\Afarside: .*` + strings.Join(parts, ".*") + `.*\n\z`
}

// requireFlushed looks for the output of a PE that waits, the one that ends the job, and one that computes.
func requireFlushed(t *testing.T, r scratch.Result) {
	t.Helper()
	for pe := range 3 {
		require.Contains(t, r.Stdout, fmt.Sprintf("buffered %d;", pe))
	}
}
