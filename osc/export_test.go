package osc

import (
	"os"
	"testing"
)

// With FARSIDE_TEST_SPARSE set, every test's windows are made as those of a large job are.
func init() {
	if os.Getenv("FARSIDE_TEST_SPARSE") != "" {
		fewRanks = 0
	}
}

// AsInALargeJob does the same for one test, which is not parallel and keeps its ranks in this process.
func AsInALargeJob(t *testing.T) {
	before := fewRanks
	fewRanks = 0
	t.Cleanup(func() { fewRanks = before })
}

// FarTargets counts the targets that have been made on first use.
func (w *Window) FarTargets() (n int) {
	for range w.far.All() {
		n++
	}
	return n
}
