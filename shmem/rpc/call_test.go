package rpc_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
	"github.com/farside/farside/wpool"
)

func TestEveryGoroutineGetsItsOwnAnswers(t *testing.T) {
	type answer struct{ from, at, arg int }
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		// A team that numbers its PEs the other way round.
		team, err := world.SplitStrided(2, -1, 3)
		require.NoError(t, err)
		bothKinds(func(opts ...rpc.Option) {
			f := open[int, answer](t, team, "who", opts...)
			f.Handle(func(_ context.Context, from, arg int) (answer, error) { return answer{from, team.MyPE(), arg}, nil })
			var callers sync.WaitGroup
			for g := range 5 {
				callers.Go(func() {
					for i := range 9 {
						pe, arg := i%3, 100*g+i
						future := f.Start(pe, -arg)
						got, err := f.Call(background, pe, arg)
						assert.NoError(t, err)
						assert.Equal(t, answer{team.MyPE(), pe, arg}, got)
						if i%2 == 0 {
							<-future.Done()
						}
						got, err = future.Wait(background)
						assert.NoError(t, err)
						assert.Equal(t, answer{team.MyPE(), pe, -arg}, got)
					}
				})
			}
			callers.Wait()
			require.NoError(t, f.Close())
		})
		require.NoError(t, team.Close())
	})
}

func echoes[T any](t testing.TB, world *shmem.Team, values ...T) {
	f := open[T, T](t, world, "echo")
	f.Handle(echo)
	for _, v := range values {
		got, err := f.Call(background, next(world), v)
		require.NoError(t, err)
		require.True(t, assert.ObjectsAreEqual(v, got), "a %T came back changed", v)
	}
	require.NoError(t, f.Close())
}

func TestArgumentsOfEveryKindAndSize(t *testing.T) {
	type query struct {
		name  string
		cells []int32
	}
	type node struct {
		Next *node
		Tags map[string]int
	}
	teams.OnEveryPath(t, 2, func(t testing.TB, world *shmem.Team) {
		echoes(t, world, none{})
		echoes(t, world, "", "héllo")
		echoes(t, world, query{"a", []int32{1, 2}}, query{})
		echoes(t, world, &node{Next: &node{Tags: map[string]int{"x": 1}}}, nil)
		sizes := [][]byte{nil, {}}
		for _, n := range []int{31, 32, 33, 32<<10 - 28, 32<<10 - 27, 32<<10 - 26, 300_000} { // around a message's end
			sizes = append(sizes, bytes.Repeat([]byte("0123456"), n/7+1)[:n])
		}
		echoes(t, world, sizes...)
	})
}

func TestTheLimitHoldsAtTheOrigin(t *testing.T) {
	const limit = 64 << 20
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		f := open[[]byte, []byte](t, world, "big")
		var ran atomic.Int32
		f.Handle(func(context.Context, int, []byte) ([]byte, error) {
			ran.Add(1)
			return make([]byte, limit+1), nil
		})
		if world.MyPE() == 0 {
			big := make([]byte, limit+1)
			_, err := f.Call(background, 1, big)
			require.ErrorIs(t, err, shmem.ErrArgument)
			require.ErrorContains(t, err, "an argument of 67108869 bytes is over the limit of 67108864")
			_, err = f.Start(1, big).Wait(background)
			require.ErrorIs(t, err, shmem.ErrArgument)
			f.Send(1, big)
			if testing.Short() {
				big = big[:4]
			}
			_, err = f.Call(background, 1, big[:min(len(big), limit-4)]) // with its length, just the limit
			require.ErrorContains(t, err, "a result of 67108869 bytes is over the limit")
		}
		require.ErrorContains(t, rpc.Quiesce(background, world), `Send of "big" from PE 0 to PE 1: invalid argument`)
		require.EqualValues(t, world.MyPE(), ran.Load())
		require.NoError(t, f.Close())
	})
}

func TestATargetThatComputesAnswers(t *testing.T) {
	teams.OnEveryPath(t, 2, func(t testing.TB, world *shmem.Team) {
		bothKinds(func(opts ...rpc.Option) {
			var stop atomic.Bool
			f := open[bool, none](t, world, "stop", opts...)
			f.Handle(func(_ context.Context, _ int, now bool) (none, error) {
				stop.Store(now)
				return none{}, nil
			})
			if world.MyPE() == 0 {
				_, err := f.Call(background, 1, false)
				require.NoError(t, err)
				f.Send(1, true) // which leaves though this PE makes no more calls
				stop.Store(true)
			}
			for !stop.Load() { //nolint:revive // it computes
			}
			world.Barrier()
			require.NoError(t, f.Close())
		})
	})
}

func TestHandlersBlockAndCall(t *testing.T) {
	const many = 50
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		depth, meet := open[int, int](t, world, "depth"), open[none, none](t, world, "meet")
		early := depth.Start(next(world), 30)
		world.Barrier()
		depth.Handle(func(ctx context.Context, _, n int) (int, error) {
			if n == 0 {
				return 0, nil
			}
			below, err := depth.Call(ctx, (world.MyPE()+n)%3, n-1)
			return below + 1, err
		})
		got, err := early.Wait(background)
		require.NoError(t, err)
		require.Equal(t, 30, got)

		var all sync.WaitGroup
		all.Add(many)
		meet.Handle(func(context.Context, int, none) (none, error) {
			all.Done()
			all.Wait()
			return none{}, nil
		})
		for range many {
			meet.Send(next(world), none{})
		}
		require.NoError(t, errors.Join(meet.Close(), depth.Close()))
	})
}

func TestAHandlersErrorReachesItsCaller(t *testing.T) {
	causes := []error{context.Canceled, context.DeadlineExceeded, shmem.ErrArgument, shmem.ErrNotHeld, wpool.ErrNoMemory, os.ErrNotExist}
	teams.OnEveryPath(t, 2, func(t testing.TB, world *shmem.Team) {
		f := open[int, int](t, world, "fail")
		f.Handle(func(_ context.Context, _, i int) (int, error) { return 7, fmt.Errorf("no luck: %w", causes[i]) })
		for i, cause := range causes {
			got, err := f.Call(background, next(world), i)
			require.Zero(t, got)
			require.ErrorIs(t, err, cause)
			require.NotErrorIs(t, err, causes[(i+1)%len(causes)])
			require.EqualError(t, err, fmt.Sprintf(`shmem: Call of "fail" on PE %d, target PE %d: no luck: %v`, world.MyPE(), next(world), cause))
		}
		require.NoError(t, rpc.Quiesce(background, world), "the callers have had those")

		for _, collective := range []func() error{func() error { return rpc.Quiesce(background, world) }, f.Close} {
			require.NoError(t, rpc.Quiesce(background, world), "an error comes out once")
			if world.Barrier(); world.MyPE() == 0 {
				f.Send(1, 2)
			}
			err := collective()
			require.ErrorIs(t, err, shmem.ErrArgument)
			require.ErrorContains(t, err, `the handler of "fail" on PE 1, called by PE 0: no luck`)
		}
	})
}

func TestCancellingFreesTheCallerAndTellsTheHandler(t *testing.T) {
	teams.OnEveryPath(t, 2, func(t testing.TB, world *shmem.Team) {
		bothKinds(func(opts ...rpc.Option) {
			f, begun := open[bool, int](t, world, "slow", opts...), open[none, none](t, world, "begun")
			started, release := make(chan none), make(chan none)
			begun.Handle(func(context.Context, int, none) (none, error) {
				started <- none{}
				return none{}, nil
			})
			f.Handle(func(ctx context.Context, from int, untilCancelled bool) (int, error) {
				if begun.Send(from, none{}); untilCancelled {
					<-ctx.Done()
				} else {
					<-release
				}
				return 42, nil
			})
			why := errors.New("enough")
			ctx, cancel := context.WithCancelCause(background)
			go func() {
				<-started
				cancel(why)
			}()
			_, err := f.Call(ctx, next(world), true)
			require.ErrorIs(t, err, why)

			future := f.Start(next(world), false)
			<-started
			_, err = future.Wait(ctx)
			require.ErrorIs(t, err, why)
			world.Barrier()
			close(release)
			got, err := future.Wait(background)
			require.NoError(t, err)
			require.Equal(t, 42, got)
			require.NoError(t, errors.Join(f.Close(), begun.Close()))
		})
	})
}

func TestMisuse(t *testing.T) {
	type job struct{ Done chan int }
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		me := world.MyPE()
		_, err := rpc.New[int, int](world, []string{"get", "put"}[me])
		require.ErrorIs(t, err, shmem.ErrMismatch)
		require.Regexp(t, `"get".*"put"`, err.Error())
		if me == 0 {
			_, err = rpc.New[int64, int](world, "f")
		} else {
			_, err = rpc.New[float64, int](world, "f")
		}
		require.Regexp(t, `from int64 to int.*from float64 to int`, err.Error())
		_, err = rpc.New[int, int](world, "f", []rpc.Option{rpc.Serial()}[:me]...)
		require.ErrorIs(t, err, shmem.ErrMismatch)
		_, err = rpc.New[int, job](world, "f")
		require.ErrorContains(t, err, "rpc_test.job.Done is of kind chan")
		_, err = rpc.New[int, int](nil, "f")
		require.ErrorIs(t, err, shmem.ErrArgument)
		require.NoError(t, rpc.Quiesce(background, world), "with no function")

		f, unhandled := open[int, int](t, world, "f"), open[int, int](t, world, "unhandled")
		f.Handle(func(ctx context.Context, _, _ int) (int, error) { return 0, rpc.Quiesce(ctx, world) })
		require.Panics(t, func() { f.Handle(echo) })
		_, err = f.Call(background, 2, 0)
		require.ErrorContains(t, err, "there is no PE 2 in a team of 2")
		_, err = f.Call(background, next(world), 0)
		require.ErrorIs(t, err, shmem.ErrBusy)

		require.ErrorIs(t, []*rpc.Func[int, int]{f, unhandled}[me].Close(), shmem.ErrMismatch)
		if me == 0 { // PE 1 has begun to close it
			_, err = unhandled.Call(background, 1, 0)
			require.ErrorContains(t, err, "PE 1 is closing it, and never called Handle")
		}
		require.NoError(t, errors.Join(unhandled.Close(), f.Close()))

		_, err = f.Call(background, 0, 0)
		require.ErrorIs(t, err, wpool.ErrClosed)
		<-f.Start(0, 0).Done()
		require.Panics(t, func() { f.Send(0, 0) })
		require.ErrorIs(t, f.Close(), wpool.ErrClosed)
	})
}

func TestTheShortPathDoesNotAllocate(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("sync.Pool drops things on purpose under the race detector")
	}
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		f := open[uint64, uint64](t, world, "echo", rpc.Serial())
		f.Handle(echo)
		if world.MyPE() == 0 {
			call := func() {
				if _, err := f.Call(background, 1, 8); err != nil {
					panic(err)
				}
			}
			allocs.None(t, "Call", 200, call)
			allocs.None(t, "Send", 200, func() { f.Send(1, 8) })
			count, where := allocs.Under("calls.(*worker)", func() {
				for range 200 {
					call()
				}
			})
			require.Less(t, count, 200, where)
		}
		require.NoError(t, f.Close())
	})
}

func TestStatusAndTimelineNameTheCall(t *testing.T) {
	timeline := filepath.Join(t.TempDir(), "trace.json")
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		f := open[none, none](t, world, "lookup")
		seen := make(chan none)
		if world.MyPE() == 0 {
			var caller sync.WaitGroup
			caller.Go(func() {
				_, err := f.Call(background, 1, none{})
				assert.NoError(t, err)
			})
			awaitStatus(t, world, `waits for an answer to "lookup" from rank 1`)
			world.Barrier()
			caller.Wait()
		} else {
			awaitStatus(t, world, `rank 1 in a call of "lookup", waits for Handle`)
			f.Handle(func(context.Context, int, none) (none, error) { return <-seen, nil })
			awaitStatus(t, world, `rank 1 in the handler of "lookup", called by rank 0`)
			world.Barrier()
			close(seen)
		}
		require.NoError(t, f.Close())
	}, launchtest.Set("trace", timeline))
	text, err := os.ReadFile(timeline)
	require.NoError(t, err)
	type event struct{ Name string }
	var parsed struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal(text, &parsed))
	require.Subset(t, parsed.TraceEvents, []event{{`a call of "lookup"`}, {`the handler of "lookup"`}})
}
