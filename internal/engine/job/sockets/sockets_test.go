package sockets

import (
	"context"
	"sync/atomic"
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

// Each release comes while the budget counts its room again.
func TestOneConnectionClosesForEachThatOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, opened = 3, 5000
		b, closed := New(func() int { return limit }), 0
		for i := range opened {
			done := b.Reserve(t.Context())
			var s *Socket
			s = b.Add(func(bool) bool {
				var releasing atomic.Bool
				go func() { releasing.Store(true); s.Release() }()
				for spins := 0; !releasing.Load() && spins < 100_000; spins++ {
					continue
				}
				closed++
				return true
			})
			done()
			require.Equal(t, max(i+1-limit, 0), closed)
		}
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

func TestACloseThatNeverFinishesHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began, asked := New(func() int { return 3 }), time.Now(), 0
		b.Add(func(bool) bool { asked++; return true })
		idle := func() {
			defer b.Reserve(t.Context())()
			var s *Socket
			s = b.Add(func(bool) bool { go s.Release(); return true })
		}
		for range 10 {
			idle()
		}
		require.Equal(t, slowClose, time.Since(began))
		require.Equal(t, []int{3, 1}, []int{b.used, asked})
	})
}
