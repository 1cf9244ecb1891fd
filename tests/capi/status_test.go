package capi

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// C's own direct path never enters Go, so it has to be shut for the sample.
func TestStatusShowsAPEThatPolls(t *testing.T) {
	r := succeed(t, pair.command(t, compile(t, "polling.c"), farside(t))...)
	require.Regexp(t, `rank 1 .*polls heap\+0x[0-9a-f]+ of rank 0 \(process \d+\)`, r.stderr)
}
