package convey_test

import (
	"bytes"
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
	"github.com/farside/farside/wpool"
)

type sender = convey.Sender[int]

func ignore(*sender, int, []int) error { return nil }

func TestUnusualTraffic(t *testing.T) {
	onEveryPath(t, []int{3}, func(t testing.TB, world *shmem.Team) {
		eachConveyor(t, world, convey.New[int], func(c *convey.Conveyor[int]) {
			checkRelay(t, world, c)
			checkBurstFromHandler(t, world, c)
		})
		eachConveyor(t, world, convey.NewBytes, func(c *convey.Conveyor[[]byte]) { checkLengths(t, world, c) })
		checkSize[[1]byte](t, world, [1]byte{7})
		checkSize[[70001]byte](t, world, [70001]byte{0: 1, 70000: 2})
	})
}

// One message is passed on, sometimes by a new producer, long after every first producer is done.
func checkRelay(t testing.TB, world *shmem.Team, c *convey.Conveyor[int]) {
	hops, next := 0, (world.MyPE()+1)%world.NPEs()
	require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
		if world.MyPE() == 0 {
			s.Send(next, 20*world.NPEs())
		}
		return nil
	}, func(s *sender, _ int, batch []int) error {
		hops += len(batch)
		if left := batch[0] - 1; left%4 == 3 {
			s.Go(func(s *sender) error {
				runtime.Gosched()
				s.Send(next, left)
				return nil
			})
		} else if left > 0 {
			s.Send(next, left)
		}
		return nil
	}))
	require.Equal(t, 20, hops)
}

// All handlers at once send more than the buffers hold. If one waited, so would all.
func checkBurstFromHandler(t testing.TB, world *shmem.Team, c *convey.Conveyor[int]) {
	const burst = 2000
	received, next := 0, (world.MyPE()+1)%world.NPEs()
	require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
		s.Send(next, burst)
		return nil
	}, func(s *sender, _ int, batch []int) error {
		for _, n := range batch {
			received++
			for range n {
				s.Send(next, 0)
			}
		}
		return nil
	}))
	require.Equal(t, 1+burst, received)
}

func checkLengths(t testing.TB, world *shmem.Team, c *convey.Conveyor[[]byte]) {
	lengths := []int{0, 0, 1, 127, 128, 0, 181, 182, 183, 184, 185, 70000, 0}
	message := func(pe, i int) []byte { return bytes.Repeat([]byte{byte(pe<<4 | i)}, lengths[i]) }
	next := make([]int, world.NPEs())
	require.NoError(t, c.Exchange(context.Background(), func(s *convey.Sender[[]byte]) error {
		for i := range lengths {
			s.Send(0, message(world.MyPE(), i))
		}
		return nil
	}, func(_ *convey.Sender[[]byte], from int, batch [][]byte) error {
		for _, m := range batch {
			assert.True(t, bytes.Equal(message(from, next[from]), m), "message %d from PE %d", next[from], from)
			_ = append(m, 0xff) // must not reach the next
			next[from]++
		}
		return nil
	}))
	if world.MyPE() == 0 {
		require.Equal(t, []int{len(lengths), len(lengths), len(lengths)}, next)
	}
}

func checkSize[T comparable](t testing.TB, world *shmem.Team, v T) {
	eachConveyor(t, world, convey.New[T], func(c *convey.Conveyor[T]) {
		good := 0
		require.NoError(t, c.Exchange(context.Background(), func(s *convey.Sender[T]) error {
			for i := range 3 * world.NPEs() {
				s.Send(i%world.NPEs(), v)
			}
			return nil
		}, func(_ *convey.Sender[T], _ int, batch []T) error {
			for i := range batch {
				if batch[i] == v {
					good++
				}
			}
			return nil
		}))
		require.Equal(t, 3*world.NPEs(), good)
	})
}

// However slow the receiver is, a producer gets only a few buffers ahead, over one hop or two.
func TestProducerIsPushedBack(t *testing.T) {
	for _, routeAbove := range []int{64, 0} {
		var sent atomic.Int64
		launchtest.InProcess(t, 4, teams.InWorld(func(t testing.TB, world *shmem.Team) {
			const perBuffer, buffers = 30, 20
			c, err := convey.New[int](world, convey.BufferSize(256), convey.RouteAbove(routeAbove))
			require.NoError(t, err)
			handled := 0
			require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
				for i := 0; i < 10000 && world.MyPE() == 0; i++ {
					s.Send(3, i)
					sent.Add(1)
				}
				return nil
			}, func(_ *sender, _ int, batch []int) error {
				if handled == 0 {
					time.Sleep(30 * time.Millisecond) // a slow handler
				}
				assert.LessOrEqual(t, int(sent.Load())-handled, perBuffer*buffers)
				handled += len(batch)
				return nil
			}))
		}))
	}
}

func TestSendDoesNotAllocate(t *testing.T) {
	launchtest.InProcess(t, 1, teams.InWorld(func(t testing.TB, world *shmem.Team) {
		eachConveyor(t, world, convey.New[int], func(c *convey.Conveyor[int]) {
			require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
				allocs.None(t, "Send", 5, func() {
					for i := range 50000 {
						s.Send(0, i)
					}
				})
				return nil
			}, ignore))
		})
	}))
}

func TestArray(t *testing.T) {
	onEveryPath(t, []int{1, 5}, func(t testing.TB, world *shmem.Team) {
		const size = 50
		ctx, me, n := context.Background(), world.MyPE(), world.NPEs()
		cells, err := shmem.Alloc[int32](world, size)
		require.NoError(t, err)
		updates := func(pe int) (at []convey.At, values []int32) {
			for i := range 300 * pe {
				at, values = append(at, convey.At{PE: i * i % n, Index: (i*7 + pe) % size}), append(values, int32(i+pe))
			}
			return at, values
		}
		want := map[convey.At]int32{}
		for pe := range n + 1 {
			at, values := updates(pe)
			for i := range at {
				want[at[i]] += values[i]
			}
		}
		for _, opts := range layouts {
			clear(cells)
			a, err := convey.NewArray(world, cells, opts...)
			require.NoError(t, err)
			at, values := updates(me + 1)
			require.NoError(t, a.Update(ctx, at, values, func(old, v int32) int32 { return old + v }))
			got := make([]int32, len(at))
			require.NoError(t, a.Gather(ctx, got, at))
			for i := range at {
				values[i] = want[at[i]]
			}
			require.Equal(t, values, got)

			twice := []convey.At{{PE: (me + 1) % n}, {PE: (me + 1) % n}}
			require.NoError(t, a.Update(ctx, twice, []int32{1, 2}, nil))
			require.EqualValues(t, 2, cells[0])

			for _, bad := range []convey.At{{Index: size}, {Index: -1}, {PE: n}, {Index: 1<<63 - 1}} {
				require.ErrorIs(t, a.Update(ctx, []convey.At{bad}, values[:1], nil), wpool.ErrRange)
				require.ErrorIs(t, a.Gather(ctx, got[:1], []convey.At{bad}), wpool.ErrRange)
			}
			require.ErrorContains(t, a.Gather(ctx, got[:1], twice), "2 places for 1 values")
			if n > 1 && me == 0 {
				require.ErrorContains(t, a.Gather(ctx, got[:2], twice), "some PEs called Update and others Gather")
			} else if n > 1 {
				require.ErrorContains(t, a.Update(ctx, nil, nil, nil), "some PEs called Update and others Gather")
			}
			require.NoError(t, a.Close())
		}
	})
}
