package allocs

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

var kept *[4]int

type witness struct {
	testing.TB
	failure string
}

func (w *witness) Fatalf(format string, args ...any) { w.failure = fmt.Sprintf(format, args...) }

func TestAnAllocationIsCountedAndPlaced(t *testing.T) {
	w := &witness{TB: t}
	None(w, "keeping", 10, func() { kept = new([4]int) })
	require.Contains(t, w.failure, "keeping: 10 allocations in 10 runs")
	require.Contains(t, w.failure, t.Name())
}

func TestOtherGoroutinesAreNotCounted(t *testing.T) {
	turn := make(chan struct{})
	defer close(turn)
	go func() {
		for range turn {
			kept = new([4]int)
			turn <- struct{}{}
		}
	}()
	None(t, "taking turns", 100, func() { turn <- struct{}{}; <-turn })
}
