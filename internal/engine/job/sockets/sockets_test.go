package sockets

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestIdleConnectionsGoFirstAndThenTheOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(func() int { return 3 }), time.Now()
		var closed []string
		open := func(name string, busy bool) {
			defer b.Reserve(t.Context())()
			var s *Socket
			s = b.Add(func(insist bool) bool {
				if insist || !busy {
					closed = append(closed, name)
					go s.Release()
				}
				return insist || !busy
			})
		}
		open("busy", true)
		open("idle", false)
		open("third", true)
		require.Empty(t, closed)
		open("fourth", true)
		require.Equal(t, []string{"idle"}, closed)
		open("fifth", true)
		require.Equal(t, []string{"idle", "third"}, closed, "the first has had its second chance more lately")
		require.Zero(t, time.Since(began))
	})
}

func TestAPeerThatDoesNotHelpOnlyDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(func() int { return 1 }), time.Now()
		b.Add(func(bool) bool { return true })
		b.Reserve(t.Context())
		require.Equal(t, patience, time.Since(began))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		b.Reserve(ended)
		require.Equal(t, patience, time.Since(began))
	})
}
