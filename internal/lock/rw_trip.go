package lock

import (
	"cmp"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// An rwStep is an atomic on a word of an area.
type rwStep struct {
	at      int64
	op      apply.AtomicOp
	operand uint64
}

func rwLoad(at int64) rwStep               { return rwStep{at, apply.AtomicLoad, 0} }
func rwStore(at int64, v uint64) rwStep    { return rwStep{at, apply.AtomicSwap, v} }
func rwCount(at int64, mode RWMode) rwStep { return rwStep{at, apply.AtomicAddHalves, uint64(mode)} }

func (s rwStep) atomic() engine.Atomic { return engine.Atomic{Op: s.op, Width: 8, Operand: s.operand} }

type rwTrip struct {
	request engine.Request
	got     [3]uint64
}

var rwTrips = sync.Pool{New: func() any { return new(rwTrip) }}

// roundTrip runs up to three steps in order, and returns what each word held.
func (s *RWSet) roundTrip(area *engine.Remote, steps ...rwStep) (got [3]uint64, err error) {
	trip := rwTrips.Get().(*rwTrip)
	for i := 0; i < len(steps) && err == nil; i++ {
		err = s.handle.StartFetchAtomic(area, steps[i].at, steps[i].atomic(), apply.BytesOf(&trip.got[i]), &trip.request)
	}
	s.handle.Push()
	if err = cmp.Or(err, s.pool.Await(&trip.request)); err == nil {
		got = trip.got
		rwTrips.Put(trip)
	}
	return got, err
}

// send starts a step, ahead of the next round trip to that area, which reports its failure.
func (s *RWSet) send(area *engine.Remote, step rwStep) {
	_ = s.handle.Atomic(area, step.at, step.atomic())
}
