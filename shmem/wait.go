package shmem

import (
	"context"
	"errors"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// WaitUntil waits until the caller's own copy of the symmetric *p compares with v as c says,
// and returns the value that did. An atomic, a signal or a put wakes it. It is local, and no quiet.
func WaitUntil[T AtomicInt](t *Team, p *T, c Cmp, v T) T {
	seen, err := waitUntil(context.Background(), t, p, c, v)
	t.job.must(err)
	return seen
}

// WaitUntilContext is [WaitUntil] that returns an error, with the last value seen, if ctx ends or the job fails.
func WaitUntilContext[T AtomicInt](ctx context.Context, t *Team, p *T, c Cmp, v T) (T, error) {
	seen, err := waitUntil(ctx, t, p, c, v)
	return seen, t.job.wrap("WaitUntilContext", cancellation(ctx, err))
}

func waitUntil[T AtomicInt](ctx context.Context, t *Team, p *T, c Cmp, v T) (seen T, err error) {
	t.checkCmp(c)
	checkWords(t, "p", pointee(&t.ctx, p))
	err = t.await(ctx, apply.BytesOf(p), forMemory, func() bool {
		seen = loadWord(p)
		return holds(seen, c, v) || !t.ctx.isOpen()
	})
	if err == nil {
		t.saw(apply.BytesOf(p))
	}
	return seen, err
}

// Test reports whether [WaitUntil] would return at once. It drives progress, so it may be polled.
func Test[T AtomicInt](t *Team, p *T, c Cmp, v T) bool {
	t.checkCmp(c)
	checkWords(t, "p", pointee(&t.ctx, p))
	t.job.pool.Polled(apply.BytesOf(p))
	met := t.test(func() bool { return holds(loadWord(p), c, v) })
	if met {
		t.saw(apply.BytesOf(p))
	}
	return met
}

// WaitFunc calls done until it returns true, and drives progress meanwhile. It returns an error if
// ctx ends or the job fails. done may read remote memory, and reads local memory atomically.
//
// An operation on this PE's heap wakes the wait. It notices any other change within the setting wait.recheck.
func (t *Team) WaitFunc(ctx context.Context, done func() bool) error {
	err := t.check()
	if err == nil {
		err = t.await(ctx, t.ctx.heap.Bytes(), "for a condition", func() bool { return !t.ctx.isOpen() || done() })
	}
	if err == nil {
		check.Of(t.job.pool).MayHaveSeen(t.ctx.heap.Bytes())
	}
	return t.job.wrap("WaitFunc", cancellation(ctx, err))
}

const forMemory = "for local memory to change"

// await waits for a condition on the symmetric mem. done is also true once the team has closed.
func (t *Team) await(ctx context.Context, mem []byte, detail string, done func() bool) error {
	w := engine.Wait{Ctx: cancellable(ctx), Unannounced: true, OnlyMemory: detail == forMemory, AnyWriter: detail == forMemory, Detail: detail}
	w.Watch(mem)
	if err := t.job.pool.Wait(&w, done); err != nil {
		return err
	}
	return t.check()
}

// cancellable spares a sleeper from subscribing to a context that cannot end.
func cancellable(ctx context.Context) context.Context {
	if ctx.Done() == nil {
		return nil
	}
	return ctx
}

// cancellation makes the cause of a cancelled wait match ctx.Err too.
func cancellation(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) && !errors.Is(err, ctx.Err()) {
		return errors.Join(err, ctx.Err())
	}
	return err
}

// test is one turn of a wait.
func (t *Team) test(done func() bool) bool {
	if met := done() || t.poll() && done(); !met {
		t.job.pool.Yield()
		return false
	}
	sys.RaceAcquire()
	return true
}

// poll serves a caller that may be spinning, which must not outlive the job.
func (t *Team) poll() (progressed bool) {
	pool := t.job.pool
	if !pool.Healthy() {
		t.job.must(t.job.loss())
	}
	return pool.Poll()
}

// checkWords panics unless other PEs can write the words atomically.
func checkWords[T AtomicInt](t *Team, arg string, words []T) {
	t.job.must(t.check())
	if len(words) > 0 {
		t.job.locateWords(noPE, arg, apply.Bytes(words), sizeOf[T]())
	}
}
