package convey_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
	"github.com/farside/farside/wpool"
)

var errBoom = errors.New("boom")

func failOn(team *shmem.Team, pe int) error {
	if team.MyPE() == pe {
		return errBoom
	}
	return nil
}

func requireFailure(t testing.TB, team *shmem.Team, err error, culprit int) {
	t.Helper()
	var failure *convey.Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, culprit, failure.PE)
	require.ErrorContains(t, err, "boom")
	if team.MyPE() == culprit {
		require.ErrorIs(t, err, errBoom)
	}
}

// A trial is one PE's view of a conveyor on which exchanges are made to fail.
type trial struct {
	testing.TB
	world   *shmem.Team
	c       *convey.Conveyor[int]
	culprit int
}

func (r trial) guilty() bool { return r.world.MyPE() == r.culprit }

// flood sends until the exchange's failure ends it.
func (r trial) flood(s *sender) error {
	for i := 0; ; i++ {
		s.Send(i%r.world.NPEs(), -1)
	}
}

// recovers checks that the next exchange works, and gets nothing of the last.
func (r trial) recovers() {
	var got []int
	require.NoError(r, r.c.Exchange(context.Background(), func(s *sender) error {
		s.Send((r.world.MyPE()+1)%r.world.NPEs(), 7)
		return nil
	}, func(_ *sender, _ int, batch []int) error {
		got = append(got, batch...)
		return nil
	}))
	require.Equal(r, []int{7}, got)
}

func (r trial) handlerFails() {
	err := r.c.Exchange(context.Background(), func(s *sender) error {
		s.Go(r.flood)
		return r.flood(s)
	}, func(*sender, int, []int) error { return failOn(r.world, r.culprit) })
	requireFailure(r, r.world, err, r.culprit)
}

func (r trial) producerFailsWhileOthersBlock() {
	err := r.c.Exchange(context.Background(), func(s *sender) error {
		if r.guilty() {
			return errBoom
		}
		<-s.Context().Done()
		return s.Context().Err()
	}, nil)
	requireFailure(r, r.world, err, r.culprit)
}

func (r trial) extraProducerPanics() {
	err := r.c.Exchange(context.Background(), func(s *sender) error {
		if r.guilty() {
			s.Go(func(*sender) error { panic(errBoom) })
		}
		return nil
	}, nil)
	requireFailure(r, r.world, err, r.culprit)
}

func (r trial) extraProducerExits() {
	require.ErrorContains(r, r.c.Exchange(context.Background(), func(s *sender) error {
		if r.guilty() {
			s.Go(func(*sender) error { runtime.Goexit(); return nil })
		}
		return nil
	}, nil), "ended its goroutine")
}

func (r trial) sendsToNobody() {
	if !r.guilty() {
		require.ErrorContains(r, r.c.Exchange(context.Background(), r.flood, ignore), "panicked")
		return
	}
	defer func() {
		err, _ := recover().(error)
		require.ErrorIs(r, err, shmem.ErrArgument)
		require.ErrorContains(r, err, "no PE -1")
	}()
	_ = r.c.Exchange(context.Background(), func(s *sender) error { s.Send(-1, 0); return nil }, ignore)
}

// A handler's panic passes through the producer, which could hide it and get the batch again.
func (r trial) producerRecoversFromHandler() {
	panicked := false
	require.ErrorContains(r, r.c.Exchange(context.Background(), func(s *sender) error {
		defer func() { _ = recover() }()
		for r.guilty() {
			s.Send(r.culprit, -1)
		}
		return nil
	}, func(*sender, int, []int) error {
		if !panicked {
			panicked = true
			panic(errBoom)
		}
		return nil
	}), "panicked")
}

// The others come only after the culprit's deadline has let it leave.
func (r trial) timesOutAlone() {
	if r.guilty() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		require.ErrorIs(r, r.c.Exchange(ctx, r.flood, ignore), context.DeadlineExceeded)
	}
	r.world.Sync()
	if !r.guilty() {
		require.ErrorIs(r, r.c.Exchange(context.Background(), nil, ignore), context.DeadlineExceeded)
	}
}

// A cancellation that races with the end of an exchange counts on every PE or on none.
func (r trial) cancelsAtTheEnd() {
	for round := range 5 {
		ctx, cancel := context.WithCancel(context.Background())
		err := r.c.Exchange(ctx, func(s *sender) error {
			if s.Send(0, 1); r.guilty() {
				time.AfterFunc(time.Duration(round*round)*20*time.Microsecond, cancel)
			}
			return nil
		}, ignore)
		cancel()
		failed := 0
		if err != nil {
			require.ErrorIs(r, err, context.Canceled)
			failed = 1
		}
		require.Equal(r, failed*r.world.NPEs(), shmem.ReduceValue(r.world, failed, shmem.Sum))
	}
}

func TestFailureEndsTheExchangeEverywhere(t *testing.T) {
	onEveryPath(t, []int{1, 5}, func(t testing.TB, world *shmem.Team) {
		culprit := 0
		eachConveyor(t, world, convey.New[int], func(c *convey.Conveyor[int]) {
			for _, fail := range []func(trial){
				trial.handlerFails, trial.producerFailsWhileOthersBlock, trial.extraProducerPanics,
				trial.extraProducerExits, trial.sendsToNobody, trial.timesOutAlone, trial.cancelsAtTheEnd,
				trial.producerRecoversFromHandler,
			} {
				culprit++
				r := trial{t, world, c, culprit % world.NPEs()}
				fail(r)
				r.recovers()
			}
			trial{t, world, c, 0}.handlerFails() // and Close follows at once
		})
	})
}

func TestMisuse(t *testing.T) {
	onEveryPath(t, []int{2}, func(t testing.TB, world *shmem.Team) {
		ctx, me := context.Background(), world.MyPE()
		_, err := convey.New[struct{ Name string }](world)
		require.ErrorContains(t, err, "Name")
		require.ErrorIs(t, err, shmem.ErrPointers)
		_, err = convey.New[struct{}](world)
		require.ErrorContains(t, err, "has 0 bytes")
		_, err = convey.New[int](world, convey.BufferSize(64-me))
		require.ErrorContains(t, err, "PE 1: invalid argument: a buffer size of 63")
		require.ErrorIs(t, err, shmem.ErrArgument)
		_, err = convey.NewBytes(world, convey.RouteAbove(2-me))
		require.ErrorContains(t, err, "one hop, and rank 1 in the creation of a conveyor with messages of any length, 65536-byte buffers and two hops")
		require.ErrorIs(t, err, shmem.ErrMismatch)
		_, err = convey.New[int](world, convey.BufferSize(64<<20))
		require.ErrorIs(t, err, wpool.ErrNoMemory)

		c, err := convey.New[int](world)
		require.NoError(t, err)
		var kept *sender
		require.NoError(t, c.Exchange(ctx, func(s *sender) error {
			kept = s
			s.Send(0, 1)
			assert.ErrorIs(t, c.Exchange(ctx, nil, nil), shmem.ErrBusy)
			assert.ErrorIs(t, c.Close(), shmem.ErrBusy)
			return nil
		}, ignore))
		require.Panics(t, func() { kept.Send(0, 1) })
		require.Panics(t, func() { kept.Go(nil) })
		require.ErrorContains(t, c.Exchange(ctx, func(s *sender) error { s.Send(0, 1); return nil }, nil), "no handler")
		shmem.ReduceValue(world, 0, func(_, _ []int) { assert.ErrorIs(t, c.Close(), shmem.ErrBusy, "the team is in a collective") })
		require.NoError(t, c.Close())
		require.ErrorIs(t, c.Exchange(ctx, nil, nil), wpool.ErrClosed)
		require.ErrorIs(t, c.Close(), wpool.ErrClosed)
	}, launchtest.Set("heap.max", "16M"))
}

func TestLostPE(t *testing.T) {
	for name, produce := range map[string]func(trial, *sender) error{
		"while sending": trial.flood,
		"while blocked": func(r trial, s *sender) error { //nolint:unparam // it has the type of a producer
			for r.guilty() {
				s.Send(r.culprit, 1)
			}
			<-s.Context().Done()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			launchtest.Run(t, 4, func(t testing.TB, g launchtest.Group) {
				world, err := shmem.Init(wpool.WithGroup(g))
				require.NoError(t, err)
				c, err := convey.New[int](world, convey.RouteAbove(0))
				require.NoError(t, err)
				r := trial{t, world, c, 0}
				r.recovers()
				err = c.Exchange(context.Background(), func(s *sender) error { return produce(r, s) }, func(*sender, int, []int) error {
					if r.guilty() {
						self, _ := os.FindProcess(os.Getpid())
						_ = self.Kill()
					}
					return nil
				})
				require.ErrorIs(t, err, wpool.ErrPeerLost)
				require.Regexp(t, `rank 0 .*lost`, err)
				require.ErrorIs(t, c.Close(), wpool.ErrPeerLost)
				require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
			}, launchtest.Set("peer_failure", "report"), launchtest.Timeout(time.Minute))
		})
	}
}
