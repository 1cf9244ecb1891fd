package examples

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// T3 is one of the benchmark's sample trees, whose size is published.
func TestUTSCountsSampleTreeT3(t *testing.T) {
	if testing.Short() {
		t.Skip("it has four million nodes")
	}
	require.Equal(t, "4112897 nodes, of which 3599034 are leaves\n", example(3, "uts", "-chance", "0.124875").output(t))
}

func TestUTSInputs(t *testing.T) {
	require.Equal(t, example(1, "uts").output(t), example(7, "uts").output(t))
	require.Equal(t, "4 nodes, of which 3 are leaves\n", example(5, "uts", "-root", "3", "-chance", "0").output(t))
	for _, args := range [][]string{{"-chance", "0.125"}, {"-chance", "NaN"}, {"-root", "0"}} {
		example(2, "uts", args...).fails(t, "usage")
	}
}
