package lock

import (
	"cmp"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// An rwAtomic is an atomic on a word of an area.
type rwAtomic struct {
	at      int64
	op      apply.AtomicOp
	operand uint64
}

func rwLoad(at int64) rwAtomic            { return rwAtomic{at, apply.AtomicLoad, 0} }
func rwStore(at int64, v uint64) rwAtomic { return rwAtomic{at, apply.AtomicSwap, v} }
func rwCount(at int64, mode RWMode) rwAtomic {
	return rwAtomic{at, apply.AtomicAddHalves, uint64(mode)}
}

func (s rwAtomic) atomic() engine.Atomic {
	return engine.Atomic{Op: s.op, Width: 8, Operand: s.operand}
}

// An rwBatch receives the results of atomics that travel together.
type rwBatch struct {
	request engine.Request
	got     [3]uint64
}

var rwBatches = sync.Pool{New: func() any { return new(rwBatch) }}

// fetchBatch runs up to three steps in order, and returns what each word held.
func (s *RWSet) fetchBatch(area *engine.Remote, steps ...rwAtomic) (got [3]uint64, err error) {
	batch := rwBatches.Get().(*rwBatch)
	for i := 0; i < len(steps) && err == nil; i++ {
		err = s.internal.StartFetchAtomic(area, steps[i].at, steps[i].atomic(), apply.BytesOf(&batch.got[i]), &batch.request)
	}
	s.internal.Push()
	if err = cmp.Or(err, s.pool.Await(&batch.request)); err == nil {
		got = batch.got
		rwBatches.Put(batch)
	}
	return got, err
}

// send starts a step, ahead of the next round trip to that area, which reports its failure.
func (s *RWSet) send(area *engine.Remote, step rwAtomic) {
	_ = s.internal.Atomic(area, step.at, step.atomic())
}
