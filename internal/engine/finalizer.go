package engine

import "github.com/farside/farside/internal/engine/finalize"

// Finalizer returns what runs the Closes of the layers above, each of which drops a reference.
func (p *Pool) Finalizer() *finalize.Finalizer { return &p.finalizer }

// finalizeEnv is the pool as a [finalize.Env].
type finalizeEnv struct{ *Pool }

func (e finalizeEnv) Shared() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.references > 1
}

func (e finalizeEnv) Unref() (last bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.references == 0 {
		return false, ErrClosed
	}
	e.references--
	return e.references == 0, nil
}

func (e finalizeEnv) ShutDown() error { return e.shutDown() }

func (e finalizeEnv) FlushAll() {
	if e.Started() {
		e.messages.FlushAll(AllRanks)
	}
}

func (e finalizeEnv) SendProbe(probe []byte) { e.job.SendProbe(probe) }

func (e finalizeEnv) Waits(recheck bool) finalize.Waits {
	if !e.Started() {
		return finalize.Waits{}
	}
	return e.loop.Waits(recheck)
}

func (e finalizeEnv) FailWaits(cause *finalize.StallError) { e.loop.FailWaits(cause) }

func (e finalizeEnv) AwaitEither(a, b <-chan struct{}) { e.loop.AwaitEither(a, b) }
