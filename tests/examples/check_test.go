package examples

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
	"github.com/farside/farside/launcher"
)

func TestTheExamplesHaveNoRaces(t *testing.T) {
	text := writeFile(t, t.TempDir()+"/text", "to be or not to be\n")
	for i, line := range []string{
		"bfs -scale 6", "gups -log-size 6", "linkedlist -nodes 10", "matmul -n 32 -block 8", "pagerank -scale 6", "primes",
		"sort -keys 10000", "stencil -size 16 -steps 10", "uts -root 20", "wordcount",
	} {
		words := strings.Fields(line)
		c := example(3, words[0], words[1:]...)
		if c.example == "wordcount" {
			c.args = []string{text}
		}
		c.placement = placement{settings: []string{"check=true"}, hosts: 2 * (i % 2)}
		_, stderr, err := c.run(t)
		assert.NoError(t, err, "%s: %s", line, stderr)
	}
}

func TestAMissingFenceEndsTheJobWithStatus66(t *testing.T) {
	farside, program := scratch.Build(t, "cmd/farside"), scratch.Build(t, "tests/examples/testdata/unfenced")
	for _, transports := range []string{"auto", "tcp"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		output, err := exec.CommandContext(ctx, farside, "run", "-n", "2", "--check", "--set", "transports="+transports, program).CombinedOutput()
		cancel()
		exit, ok := errors.AsType[*exec.ExitError](err)
		require.True(t, ok, "%v: %s", err, output)
		assert.Equal(t, 66, exit.ExitCode())
		assert.Regexp(t, `race on rank 1, in bytes 65536 to 65543 of the memory from Alloc at main.go:12
  rank 0 writes them in Put at main.go:18
  rank 1 goes on from WaitUntil at main.go:21, .*AtomicSet at main.go:19.*
  to order them: rank 0 needs Fence`, string(output))
	}
}

// BenchmarkCheck runs whole jobs of two ranks, in turns without the race checker and with it.
// The time of an operation is that of both, and "times" is how much longer the checked one takes.
func BenchmarkCheck(b *testing.B) {
	for _, line := range []string{"stencil", "stencil -size 128 -steps 5000", "stencil -size 1024", "sort"} {
		b.Run(line, func(b *testing.B) {
			words := strings.Fields(line)
			program := launcher.Program{Ranks: 2, Path: scratch.Build(b, "examples/"+words[0]), Args: words[1:]}
			var took [2]time.Duration
			for b.Loop() {
				for i, setting := range []string{"check=false", "check=true"} {
					job, began := launcher.Job{Programs: []launcher.Program{program}, Settings: []string{setting}, Timeout: time.Minute}, time.Now()
					require.NoError(b, job.Run(b.Context()))
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(took[0].Seconds()*1e3/float64(b.N), "ms-plain")
			b.ReportMetric(took[1].Seconds()*1e3/float64(b.N), "ms-checked")
			b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "times")
		})
	}
}
