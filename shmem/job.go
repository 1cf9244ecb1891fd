package shmem

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
	"github.com/farside/farside/internal/run"
	"github.com/farside/farside/wpool"
)

// A job is one PE's state, from the first Init to the Close that matches it.
type job struct {
	pool    *engine.Pool
	library *library
	scope   uint64 // the world's identifier, from which the last Close withdraws
	log     *slog.Logger
	world   *Team
	stream  *stream // of the default context
	locks   lock.Mutexes
	tasks   taskCount
	rank    *run.Rank

	internal *engine.Context // the default context, for what locks and counter operations send

	blocks map[*byte]*allocation // by their first byte; see heap

	sharedMu sync.Mutex
	shared   *Team

	mu    sync.Mutex
	teams map[*Team]struct{} // all but the world
}

// library counts the calls of Init on one pool.
type library struct {
	mu    sync.Mutex
	inits int
	job   *job

	freedEnd int // no offset of the heap from here on has ever been freed; see heap
}

// Layer implements [engine.Attachment].
func (*library) Layer() string { return "shmem" }

// Init starts the library and returns the world, the team of all PEs. It is collective.
// A program that no launcher started is a job of one PE.
//
// Calls nest: further ones return the same world, and each needs its own [Team.Close].
// After the last Close, Init starts afresh.
func Init(opts ...wpool.Option) (*Team, error) {
	opened, err := wpool.Open(opts...)
	if err != nil {
		return nil, &Error{Op: "Init", PE: noPE, Target: noPE, Err: err}
	}
	pool := (*engine.Pool)(opened)
	pool.Finalizer().Await(closeSeries) // an earlier world gives its heap back first
	world, err := engine.Attached(pool, new(library)).enter(pool)
	if err != nil {
		err = &Error{Op: "Init", PE: pool.Rank(), Target: noPE, Err: explain(err)}
		pool.Abort(1, err)
		_ = pool.Close() // it returns the same failure
	}
	return world, err
}

func (l *library) enter(pool *engine.Pool) (world *Team, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inits == 0 {
		if l.job, err = newJob(pool, l); err != nil {
			return nil, err
		}
	}
	l.inits++
	return l.job.world, nil
}

func (l *library) holds(j *job) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.job == j
}

// leave undoes one Init of j.
func (l *library) leave(j *job) (last bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.job != j {
		return false, errTeamClosed
	}
	if l.inits--; l.inits == 0 {
		l.job = nil
	}
	return l.inits == 0, nil
}

func newJob(pool *engine.Pool, l *library) (*job, error) {
	if err := pool.Start(); err != nil {
		return nil, err
	}
	env, err := readEnvironment(os.LookupEnv)
	if err == nil {
		err = env.apply(pool, os.Stderr)
	}
	if err != nil {
		return nil, err
	}
	group, err := coll.Join(pool, pool.NextID("shmem"), pool.Ranks())
	if err != nil {
		return nil, err
	}
	j := &job{pool: pool, rank: run.Of(pool), library: l, scope: group.ID(), log: env.logger(pool), stream: newStream(pool.NewContext(), worldDomain)}
	j.world = newTeam(j, group)
	j.internal = j.stream.ctx.Internal()
	pool.AddReporter(&j.locks)
	return j, nil
}

// failure returns why the job has failed, or nil.
func (j *job) failure() error { return j.pool.Err() }

// loss is failure, or else the loss of any PE, which under peer_failure=report is not the same.
func (j *job) loss() error { return j.pool.FirstLoss(j.pool.Ranks()) }

// Pool returns the engine under the team, to share with wpool.WithPool. It is open until the world closes.
func (t *Team) Pool() *wpool.Pool { return (*wpool.Pool)(t.job.pool) }

// ThreadLevel returns the thread level in force, which wpool.WithThreadLevel asks for.
func (t *Team) ThreadLevel() wpool.ThreadLevel { return wpool.ThreadLevel(t.job.pool.Threads()) }

// Context returns a context that is cancelled, with the cause, when the job fails or its engine closes.
func (t *Team) Context() context.Context { return t.job.pool.Context() }
