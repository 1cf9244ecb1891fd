package run

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A slowError stops in the middle of being printed.
type slowError struct{ entered, release chan struct{} }

func (e slowError) Error() string {
	close(e.entered)
	<-e.release
	return "the first error"
}

// Every goroutine whose call fails with the job prints and then exits, and they all do so at the same moment.
func TestNobodyExitsWhileTheErrorIsBeingPrinted(t *testing.T) {
	var r Rank
	r.main.Store(true)
	err := slowError{make(chan struct{}), make(chan struct{})}
	go r.print(err)
	<-err.entered
	second := make(chan struct{})
	go func() {
		r.print(err)
		close(second)
	}()
	select {
	case <-second:
		require.Fail(t, "the second goroutine would have exited with nothing printed")
	case <-time.After(20 * time.Millisecond):
	}
	close(err.release)
	<-second
}
