package rpc_test

import (
	"context"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
	"github.com/farside/farside/wpool"
)

func explode() { panic("boom") }

func TestAPanicEndsTheJob(t *testing.T) {
	for want, crash := range map[string]func(){"panic: boom": explode, "runtime.Goexit": runtime.Goexit} {
		launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
			err := shmem.Run(func(world *shmem.Team) error {
				f, err := rpc.New[none, none](world, "fragile")
				if err != nil {
					return err
				}
				f.Handle(func(context.Context, int, none) (none, error) {
					crash()
					return none{}, nil
				})
				if world.MyPE() == 0 {
					future := f.Start(1, none{})
					<-future.Done()
					_, err = future.Wait(background)
					return err
				}
				return f.Close()
			}, wpool.WithGroup(g))
			require.ErrorIs(t, err, wpool.ErrAborted)
			require.ErrorContains(t, err, `the handler of "fragile", called by PE 0: `+want)
			if g.Rank() == 1 {
				require.ErrorContains(t, err, "failure_test.go")
			}
		})
	}
}

func TestALostPEFailsItsCalls(t *testing.T) {
	for _, transports := range []string{"shm", "tcp"} {
		t.Run(transports, func(t *testing.T) {
			launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
				pool, err := wpool.Open(wpool.WithGroup(g))
				require.NoError(t, err)
				world, err := shmem.Init(wpool.WithPool(pool))
				require.NoError(t, err)
				f, doomed := open[int, int](t, world, "echo"), open[none, none](t, world, "doomed")
				f.Handle(echo)
				arrived := make(chan none)
				doomed.Handle(func(context.Context, int, none) (none, error) {
					arrived <- none{}
					select {}
				})
				switch world.MyPE() {
				case 0:
					_, err = doomed.Call(background, 2, none{})
				case 1:
					future := doomed.Start(2, none{})
					<-future.Done()
					_, err = future.Wait(background)
				case 2:
					<-arrived
					<-arrived
					require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
				}
				require.ErrorIs(t, err, wpool.ErrPeerLost)
				_, err = f.Call(background, 2, 0)
				require.ErrorIs(t, err, wpool.ErrPeerLost)
				got, err := f.Call(background, 1-world.MyPE(), 5)
				require.NoError(t, err, "the survivors still answer each other")
				require.Equal(t, 5, got)
				require.ErrorIs(t, rpc.Quiesce(background, world), wpool.ErrPeerLost)
				require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
				require.NoError(t, pool.Close())
			}, launchtest.Set("peer_failure", "report"), launchtest.Set("transports", transports))
		})
	}
}

func TestQuiesceNoticesAPEThatCloses(t *testing.T) {
	t.Parallel()
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		err := shmem.Run(func(world *shmem.Team) error {
			_, err := rpc.New[none, none](world, "f")
			if err == nil && world.MyPE() == 0 {
				err = rpc.Quiesce(background, world)
			}
			return err
		}, wpool.WithGroup(g))
		require.ErrorContains(t, err, "rank 1 is closing")
	})
}

func TestTheWorldsCloseRunsWhatWasSent(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		ran := 0
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			f := open[int, none](t, world, "chain", rpc.Serial())
			f.Handle(func(_ context.Context, _, left int) (none, error) {
				if ran++; left > 1 {
					f.Send(next(world), left-1)
				}
				return none{}, nil
			})
			f.Send(next(world), 30)
			return nil
		}, wpool.WithGroup(g)))
		require.Equal(t, 30, ran)
	})
}

func TestALostPEsFullQueuePausesNobody(t *testing.T) {
	launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
		pool, err := wpool.Open(wpool.WithGroup(g))
		require.NoError(t, err)
		world, err := shmem.Init(wpool.WithPool(pool))
		require.NoError(t, err)
		told, tell := make(chan none), open[none, none](t, world, "tell")
		tell.Handle(func(context.Context, int, none) (none, error) {
			close(told)
			return none{}, nil
		})
		producer := overdrawnRelay(t, world, "relay", open[[]byte, none](t, world, "sink"))
		switch world.MyPE() {
		case 0:
			tell.Send(2, none{})
			require.NoError(t, <-producer)
			_, _ = tell.Call(background, 1, none{}) // which may close before it answers
		case 1:
			<-told
		case 2:
			<-told
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
		require.NoError(t, pool.Close())
	}, launchtest.Set("peer_failure", "report"))
}

func TestTheWorldsCloseFollowsCallsAcrossTeams(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		var ran atomic.Int64
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			alone, _, err := world.Split2D(1)
			require.NoError(t, err)
			near, far := open[int, none](t, alone, "near"), open[int, none](t, world, "far")
			near.Handle(func(_ context.Context, _, left int) (none, error) {
				time.Sleep(time.Millisecond) // so that the other team has no call for a while
				if ran.Add(1); left > 1 {
					far.Send(next(world), left-1)
				}
				return none{}, nil
			})
			far.Handle(func(_ context.Context, _, left int) (none, error) {
				near.Send(0, left)
				return none{}, nil
			})
			near.Send(0, 100)
			return nil
		}, wpool.WithGroup(g)))
		require.EqualValues(t, 100, ran.Load())
	})
}

func TestAGlobalExitEndsCallsAsItDoesOperations(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			f := open[none, none](t, world, "unanswered")
			future := f.Start(next(world), none{})
			if world.MyPE() == 1 {
				_, err := f.Call(background, 0, none{})
				require.ErrorAs(t, err, new(*shmem.ExitError))
				require.ErrorAs(t, rpc.Quiesce(background, world), new(*shmem.ExitError))
				_, err = future.Wait(background)
				require.ErrorAs(t, err, new(*shmem.ExitError))
				return err
			}
			awaitStatus(t, world, "for Handle")
			world.GlobalExit(0)
			return nil
		}, wpool.WithGroup(g)))
	})
}
