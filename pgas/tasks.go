package pgas

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/calls"
	"github.com/farside/farside/internal/codec"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// RunTasks is collective. It calls do once for each of every PE's seeds, and for each task that those spawn,
// and returns when none is left. Idle goroutines and PEs steal tasks, so any task may run on any PE, in any order.
//
// do runs on several goroutines at once: see [Workers]. It may use maps, arrays and calls, but no collective.
// spawn is valid until do returns, and the task that it is given must not be changed afterwards.
// T is any type that package rpc can carry.
//
// If do returns an error or ctx ends, on any PE, the tasks that are running finish, the rest are dropped,
// and every PE gets that error, or one such. A panic in do ends the job.
func RunTasks[T any](ctx context.Context, t *shmem.Team, seeds []T, do func(task T, spawn func(T)) error, opts ...Option) error {
	o, err := parseOptions(forTasks, opts)
	if do == nil {
		err = agree.Invalid("do is nil")
	}
	tasks, typeErr := codec.For[T]()
	config := calls.Config{Name: "pgas.RunTasks", Asked: "tasks of type " + codec.Describe[T](), Serial: true, Private: true}
	f, err := calls.Open(t, config, cmp.Or(err, typeErr, context.Cause(ctx)))
	if err == nil {
		r := &taskRun[T]{team: t, calls: f, codec: tasks, do: do}
		err = r.run(ctx, seeds, cmp.Or(o.workers, (*engine.Pool)(t.Pool()).Procs()))
	}
	return agree.Wrap(t, "RunTasks", err)
}

// A taskRun is one PE's part of a RunTasks.
//
// Each worker runs the newest task of its own deque, so a tree is searched depth first and takes little memory.
// One that has none takes the older half of another's, then looks on other PEs (tasks_steal.go), and then sleeps.
//
// A worker that is awake holds the run's function, as if it were a call in progress. Only such a worker or a handler
// wakes another, and no worker goes to sleep while a deque has a task. So the run is over when the function has no
// call left, which its Close finds out.
type taskRun[T any] struct {
	team    *shmem.Team
	calls   *calls.Func
	codec   *codec.Codec[T]
	do      func(task T, spawn func(T)) error
	deques  []deque[T]
	wake    chan struct{} // a token for each sleeper that may get up; closed at the end
	stopped atomic.Bool   // tasks are dropped

	// Whoever counts itself here then looks at the deques, and whoever adds a task then looks here.
	// Both change under mu.
	sleepers, hungry atomic.Int32

	asked    atomic.Bool // this PE has been to the others, and nothing has come since
	offering atomic.Bool // a timer is going to serve a lifeline

	mu      sync.Mutex
	ended   bool
	thieves []int // the PEs whose lifelines wait here; hungry is their number
}

func (r *taskRun[T]) run(ctx context.Context, seeds []T, workers int) error {
	r.deques, r.wake = make([]deque[T], workers), make(chan struct{}, workers)
	for i := range r.deques {
		r.deques[i].push(seeds[i*len(seeds)/workers : (i+1)*len(seeds)/workers]...)
	}
	var running sync.WaitGroup
	for i := range r.deques {
		r.calls.Hold()
		running.Go(func() { r.work(&r.deques[i]) })
	}
	r.calls.Handle(r.serve)
	defer context.AfterFunc(ctx, func() { r.fail(context.Cause(ctx)) })()
	err := r.calls.Close()

	r.stopped.Store(true) // there are tasks left only if the job has failed
	r.mu.Lock()
	r.ended = true
	close(r.wake)
	r.mu.Unlock()
	running.Wait()
	return err
}

func (r *taskRun[T]) work(own *deque[T]) {
	returned := false
	defer func() {
		if !returned {
			r.team.Abort(fmt.Errorf("a task on PE %d: %w", r.team.MyPE(), calls.PanicError(recover())))
		}
	}()
	spawn := func(task T) {
		if left := own.push(task); r.sleepers.Load() != 0 || r.hungry.Load() != 0 && (left > 1 || !r.offering.Load()) {
			r.spread()
		}
	}
	for awake := true; awake; {
		task, ok := own.pop()
		switch {
		case !ok:
			awake = r.stealHere(own) || r.stealElsewhere(own) || r.sleep()
		case !r.stopped.Load():
			if err := r.do(task, spawn); err != nil {
				r.fail(err)
			}
		}
	}
	returned = true
}

func (r *taskRun[T]) stealHere(own *deque[T]) bool {
	victim, _ := r.fullest()
	tasks := victim.takeHalf(func(*T) bool { return true })
	if len(tasks) > 0 {
		own.push(tasks...)
		r.spread()
	}
	return len(tasks) > 0
}

// fullest returns the deque with most tasks, and how many all have.
func (r *taskRun[T]) fullest() (fullest *deque[T], total int) {
	most := -1
	for i := range r.deques {
		n := r.deques[i].len()
		if total += n; n > most {
			fullest, most = &r.deques[i], n
		}
	}
	return fullest, total
}

// sleep returns true when there may be a task, and false at the end.
func (r *taskRun[T]) sleep() bool {
	r.mu.Lock()
	r.sleepers.Inc()
	if _, total := r.fullest(); total > 0 {
		r.sleepers.Dec()
		r.mu.Unlock()
		return true
	}
	r.mu.Unlock()
	r.calls.Release()
	if _, awake := <-r.wake; !awake {
		return false
	}
	if _, total := r.fullest(); total > 0 {
		r.wakeOne() // for the rest of them, or to look for more
	}
	return true
}

// spread is for whoever has added tasks.
func (r *taskRun[T]) spread() {
	r.wakeOne()
	r.feedThieves()
}

func (r *taskRun[T]) wakeOne() {
	if r.sleepers.Load() == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sleepers.Load() != 0 && !r.ended {
		r.sleepers.Dec()
		r.calls.Hold()
		r.wake <- struct{}{}
	}
}

// fail keeps err for the end of the run, before any task is dropped because of it.
func (r *taskRun[T]) fail(err error) {
	r.calls.Fail(fmt.Errorf("PE %d: %w", r.team.MyPE(), err))
	r.stop()
}
