package convey_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// share has two goroutines of PE 0 send until they are stopped. PE 1 handles nothing, so the first comes to
// wait inside Send, and then the second starts. What two that run freely tear is, as in a Go map, not defined.
func share[T any](t testing.TB, world *shmem.Team, c *convey.Conveyor[T], message T) {
	err := c.Exchange(context.Background(), func(s *convey.Sender[T]) error {
		if world.MyPE() != 0 {
			<-s.Context().Done()
			return nil
		}
		var senders sync.WaitGroup
		var told atomic.Bool
		for started := range 2 {
			for started == 1 && len((*engine.Pool)(world.Pool()).Report().Waits) == 0 {
				time.Sleep(time.Millisecond)
			}
			senders.Go(func() {
				defer func() {
					if err, ok := recover().(error); ok && errors.Is(err, shmem.ErrBusy) {
						told.Store(true)
					}
				}()
				for {
					s.Send(1, message)
				}
			})
		}
		senders.Wait()
		assert.True(t, told.Load(), "the panic says why")
		return nil
	}, func(*convey.Sender[T], int, []T) error { return nil })
	require.ErrorIs(t, err, shmem.ErrBusy)
	require.ErrorContains(t, err, "PE 0: goroutines use one Sender at the same time")
}

func TestGoroutinesThatShareASenderAreDetected(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("the race detector finds it first")
	}
	onEveryPath(t, []int{2}, func(t testing.TB, world *shmem.Team) {
		eachConveyor(t, world, convey.New[int], func(c *convey.Conveyor[int]) { share(t, world, c, 1) })
		eachConveyor(t, world, convey.NewBytes, func(c *convey.Conveyor[[]byte]) { share(t, world, c, []byte("word")) })
	})
}

func TestASenderMayBeHandedOnUnderALock(t *testing.T) {
	onEveryPath(t, []int{2}, func(t testing.TB, world *shmem.Team) {
		eachConveyor(t, world, convey.New[int], func(c *convey.Conveyor[int]) {
			handled := 0
			require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
				var mu sync.Mutex
				var senders sync.WaitGroup
				for range 3 {
					senders.Go(func() {
						for range 300 {
							mu.Lock()
							s.Send(1-world.MyPE(), 1)
							mu.Unlock()
						}
					})
				}
				senders.Wait()
				return nil
			}, func(_ *sender, _ int, batch []int) error { handled += len(batch); return nil }))
			require.Equal(t, 900, handled)
		})
	})
}
