package capi

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

// C's own direct path never enters Go, so it has to be shut for the sample.
func TestStatusShowsAPEThatPolls(t *testing.T) {
	r := scratch.Succeed(t, pair.command(t, compile(t, "polling.c"), farside(t))...)
	require.Regexp(t, `rank 1 .*polls heap\+0x[0-9a-f]+ of rank 0 \(process \d+\)`, r.Stderr)
}
