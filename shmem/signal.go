package shmem

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
)

// A SignalOp is an atomic update of a signal word. Make one with [SignalSet] or [SignalAdd].
type SignalOp struct {
	how   mode
	value uint64
}

// SignalSet sets the signal to v.
func SignalSet(v uint64) SignalOp { return SignalOp{swap | signalling, v} }

// SignalAdd adds v to the signal.
func SignalAdd(v uint64) SignalOp { return SignalOp{add | signalling, v} }

// Signal updates pe's copy of the symmetric *sig, and sends that at once. The update is complete
// after a quiet. The target waits for it with [WaitUntil].
func Signal(pe PE, sig *uint64, op SignalOp) {
	if op.how == 0 {
		pe.checkSignal(sig, op)
	}
	update(pe, sig, op.how, op.value, 0)
}

// PutSignal is [Put] and then [Signal]. src is reusable on return. A PE that sees the signal sees the data.
func PutSignal[T any](pe PE, dst, src []T, sig *uint64, op SignalOp) {
	pe.checkSignal(sig, op)
	Put(pe, dst, src)
	update(pe, sig, op.how, op.value, 0)
}

// PutSignalNBI is [PutSignal] without the wait: src is in use until a quiet.
func PutSignalNBI[T any](pe PE, dst, src []T, sig *uint64, op SignalOp) {
	pe.checkSignal(sig, op)
	PutNBI(pe, dst, src)
	update(pe, sig, op.how, op.value, 0)
}

// checkSignal refuses a signal before its data has moved.
func (pe PE) checkSignal(sig *uint64, op SignalOp) {
	if op.how == 0 {
		pe.must(invalid("a SignalOp comes from SignalSet or SignalAdd"))
	}
	pe.locateWord("sig", bytesOf(pe.ctx, sig))
}

// SignalFetch returns the caller's own copy of the symmetric *sig. It may be polled.
func SignalFetch(t *Team, sig *uint64) uint64 {
	checkWords(t, "sig", pointee(&t.ctx, sig))
	t.job.pool.Polled(apply.BytesOf(sig))
	t.poll()
	v := loadWord(sig)
	sys.RaceAcquire()
	t.saw(apply.BytesOf(sig))
	return v
}
