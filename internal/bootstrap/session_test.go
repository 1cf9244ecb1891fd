package bootstrap

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// harmless is a launcher that does not end the process.
type harmless struct{ singleton }

func TestOnlyNewsFromElsewhereClosesFailed(t *testing.T) {
	for name, c := range map[string]struct {
		first  func(*Session)
		closes bool
	}{
		"Abort":     {func(s *Session) { s.Abort(0, "first") }, false},
		"Lost":      {func(s *Session) { s.Lost(1, "first") }, false},
		"Heard":     {func(s *Session) { s.Heard(0, "first") }, false},
		"Interrupt": {func(s *Session) { s.Interrupt(1, "first") }, true},
		"launcher":  {func(s *Session) { listener{s}.JobFailed(1, errors.New("first")) }, true},
	} {
		s := newSession(0, 2, harmless{})
		c.first(s)
		listener{s}.JobFailed(1, errors.New("an echo"))
		require.EqualError(t, s.Err(), "first", name)
		select {
		case <-s.Failed():
			require.True(t, c.closes, name)
		default:
			require.False(t, c.closes, name)
		}
	}
}
