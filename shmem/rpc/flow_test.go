package rpc_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
)

// A queue holds about 500 of these from each PE.
type kilobyte struct {
	seq, hops int
	_         [1008]byte
}

func TestSerialKeepsEachSendersOrder(t *testing.T) {
	const each = 700
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		f := open[kilobyte, int](t, world, "count", rpc.Serial())
		var seen [3]int // with no lock, which the race detector checks
		f.Handle(func(_ context.Context, from int, k kilobyte) (int, error) {
			assert.Equal(t, seen[from], k.seq)
			seen[from]++
			return seen[from], nil
		})
		for seq := range each {
			for pe := range 3 {
				switch k := (kilobyte{seq: seq}); seq % 300 {
				case 7:
					f.Start(pe, k)
				case 299:
					got, err := f.Call(background, pe, k)
					require.NoError(t, err)
					require.Equal(t, seq+1, got)
				default:
					f.Send(pe, k)
				}
			}
		}
		require.NoError(t, rpc.Quiesce(background, world))
		require.Equal(t, [3]int{each, each, each}, seen)
		require.NoError(t, f.Close())
	})
}

// Every handler sends twice, so queues overflow in a circle.
func TestEveryPEFloodsEveryOther(t *testing.T) {
	const each, hops = 600, 2
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		bothKinds(func(opts ...rpc.Option) {
			f := open[kilobyte, none](t, world, "flood", opts...)
			var ran atomic.Int64
			f.Handle(func(_ context.Context, _ int, k kilobyte) (none, error) {
				if ran.Add(1); k.hops > 0 {
					k.hops--
					f.Send(next(world), k)
					f.Send(k.seq%3, k)
				}
				return none{}, nil
			})
			for seq := range each {
				f.Send(seq%3, kilobyte{seq: seq, hops: hops})
			}
			require.NoError(t, rpc.Quiesce(background, world))
			require.EqualValues(t, 3*each*(2<<hops-1), shmem.ReduceValue(world, ran.Load(), shmem.Sum))
			require.NoError(t, f.Close())
		})
	})
}

// PE 0 produces for a handler on PE 2 that is stuck: directly, and by way of a handler on PE 1.
func TestAFullQueueHoldsItsProducerBack(t *testing.T) {
	const total = 8000
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		for _, first := range []int{2, 1} {
			f, release := open[kilobyte, none](t, world, "pipe", rpc.Serial()), make(chan none)
			ran := 0
			f.Handle(func(_ context.Context, _ int, k kilobyte) (none, error) {
				if world.MyPE() == 1 {
					f.Send(2, k)
				} else {
					<-release
					ran++
				}
				return none{}, nil
			})
			var producer sync.WaitGroup
			var sent atomic.Int64
			var enough atomic.Bool
			if world.MyPE() == 0 {
				producer.Go(func() {
					for ; sent.Load() < total && !enough.Load(); sent.Add(1) {
						f.Send(first, kilobyte{})
					}
				})
				// A wait shows in the status only once it has lasted, so the producer is stuck or the machine slow.
				for before := int64(-1); sent.Load() != before; {
					before = sent.Load()
					awaitStatus(t, world, `waits for room in the queue of "pipe"`)
				}
				require.Less(t, sent.Load(), int64(total/2))
				enough.Store(true)
			}
			world.Barrier()
			close(release)
			producer.Wait()
			require.NoError(t, f.Close())
			require.Zero(t, shmem.ReduceValue(world, sent.Load()-int64(ran), shmem.Sum))
		}
	})
}

func TestQuiesceFollowsAChain(t *testing.T) {
	const length = 60
	teams.OnEveryPath(t, 6, func(t testing.TB, world *shmem.Team) {
		ping, pong := open[int, none](t, world, "ping"), open[int, none](t, world, "pong", rpc.Serial())
		var ran atomic.Int64
		ping.Handle(func(_ context.Context, _, left int) (none, error) {
			ran.Add(1)
			pong.Start(left%6, left)
			return none{}, nil
		})
		pong.Handle(func(_ context.Context, _, left int) (none, error) {
			if left > 1 {
				ping.Send(next(world), left-1)
			}
			return none{}, nil
		})
		for round := 1; round <= 3; round++ {
			if world.MyPE() == round {
				ping.Send(0, length)
			}
			require.NoError(t, rpc.Quiesce(background, world))
			require.EqualValues(t, round*length, shmem.ReduceValue(world, ran.Load(), shmem.Sum))
		}
		require.NoError(t, errors.Join(ping.Close(), pong.Close()))
	})
}

func TestACancelledQuiesceLeavesThePEsInStep(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		f := open[int, int](t, world, "echo")
		f.Handle(echo)
		for quitter := range 3 {
			if world.MyPE() == quitter {
				ctx, cancel := context.WithCancel(background)
				go func() {
					awaitStatus(t, world, "missing rank")
					cancel()
				}()
				require.ErrorIs(t, rpc.Quiesce(ctx, world), context.Canceled)
				world.Barrier() // so it returned before the others came
			} else {
				world.Barrier()
				require.ErrorIs(t, rpc.Quiesce(background, world), context.Canceled)
			}
			future := f.Start(next(world), 1)
			require.NoError(t, rpc.Quiesce(background, world))
			select {
			case <-future.Done():
			default:
				t.Fatal("a call was left")
			}
		}
		require.NoError(t, f.Close())
	})
}

func TestASerialHandlerThatWaitsForItself(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		// Each takes a route of PEs, where an odd number stands for the function that is not Serial.
		serial, relay := open[[]int, none](t, world, "serial", rpc.Serial()), open[[]int, none](t, world, "relay")
		follow := func(ctx context.Context, _ int, route []int) (none, error) {
			if len(route) == 0 {
				return none{}, nil
			}
			if route[0]%2 == 1 {
				return relay.Call(ctx, route[0]/2, route[1:])
			}
			return serial.Start(route[0]/2, route[1:]).Wait(background)
		}
		serial.Handle(follow)
		relay.Handle(follow)
		if world.MyPE() == 0 {
			for _, route := range [][]int{{2, 2}, {2, 4, 2}, {0, 3, 5, 0}} {
				_, err := follow(background, 0, route)
				require.ErrorIs(t, err, shmem.ErrBusy)
				require.ErrorContains(t, err, `deadlock: the handler of "serial"`)
			}
			_, err := follow(background, 0, []int{0, 1, 2, 3, 4, 1})
			require.NoError(t, err, "no circle")
		}
		require.NoError(t, rpc.Quiesce(background, world))
		require.NoError(t, errors.Join(serial.Close(), relay.Close()))
	})
}

func TestSerialHandlersThatWaitForEachOther(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		f, inside := open[bool, none](t, world, "cross", rpc.Serial()), make(chan none)
		f.Handle(func(ctx context.Context, _ int, outer bool) (none, error) {
			if !outer {
				return none{}, nil
			}
			inside <- none{}
			<-inside
			return f.Call(ctx, next(world), false)
		})
		future := f.Start(world.MyPE(), true)
		<-inside
		world.Barrier()
		inside <- none{}
		failed := 0
		if _, err := future.Wait(background); err != nil {
			require.ErrorIs(t, err, shmem.ErrBusy)
			failed = 1
		}
		require.Positive(t, shmem.ReduceValue(world, failed, shmem.Sum))
		require.NoError(t, f.Close())
	})
}

func TestALongWaitIsNoDeadlock(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		f := open[none, none](t, world, "slow", rpc.Serial())
		release := make(chan none)
		f.Handle(func(ctx context.Context, _ int, _ none) (none, error) {
			if world.MyPE() == 0 {
				return f.Call(ctx, 1, none{})
			}
			return <-release, nil
		})
		var future *rpc.Future[none]
		if world.MyPE() == 0 {
			f.Start(1, none{}) // which the handler's call queues behind
			future = f.Start(0, none{})
			awaitStatus(t, world, `waits for an answer to "slow" from rank 1`) // by when a probe has gone
		}
		world.Barrier()
		if close(release); future != nil {
			_, err := future.Wait(background)
			require.NoError(t, err)
		}
		require.NoError(t, f.Close())
	})
}

// overdrawnRelay opens a function whose handler overfills the sink's queue on PE 2. PE 0 calls it on PE 1 until
// that pauses it. The channel gets the producer's result, and on other PEs nil.
func overdrawnRelay(t testing.TB, world *shmem.Team, name string, sink *rpc.Func[[]byte, none]) <-chan error {
	const queue = 512 << 10
	relay, done := open[[]byte, none](t, world, name, rpc.Serial()), make(chan error, 1)
	relay.Handle(func(_ context.Context, _ int, arg []byte) (none, error) {
		for i := 0; i < 3 && len(arg) > 0; i++ {
			sink.Send(2, make([]byte, queue))
		}
		return none{}, nil
	})
	if world.MyPE() != 0 {
		done <- nil
		return done
	}
	go func() {
		// The pause follows the first answer, and so precedes the second.
		_, first := relay.Call(background, 1, make([]byte, queue/2))
		_, second := relay.Call(background, 1, nil)
		_, third := relay.Call(background, 1, nil)
		done <- errors.Join(first, second, third)
	}()
	awaitStatus(t, world, `waits for room in the queue of "`+name+`"`)
	return done
}

func TestEveryFunctionThatOverfillsAQueueIsPaused(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		sink := open[[]byte, none](t, world, "sink")
		first, second := overdrawnRelay(t, world, "first", sink), overdrawnRelay(t, world, "second", sink)
		world.Barrier()
		sink.Handle(func(context.Context, int, []byte) (none, error) { return none{}, nil })
		require.NoError(t, errors.Join(<-first, <-second))
		require.NoError(t, rpc.Quiesce(background, world))
	})
}
