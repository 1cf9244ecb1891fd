package am

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/sys"
)

// ExecuteFast executes a request from the rank's [direct.FastBox], under the polling lock. It only refuses a bad one:
// the origin then sends that as a message, and so learns what is wrong.
func (l *Layer) ExecuteFast(r *direct.FastRequest, fetched *[direct.FastBytes]byte) bool {
	op, n := r.Op, int64(r.Length) // each is read once, since another process can write them
	mem := l.find(r.Key).Span(r.Offset, n)
	switch {
	case mem == nil || n > direct.FastBytes:
		return false
	case op == direct.FastGet:
		apply.Copy(fetched[:n], mem)
		return true
	case op == direct.FastPut:
		apply.Copy(mem, r.Data[:n])
	case op != direct.FastFetchAdd || n != 8:
		return false
	case l.guard.Accumulate(apply.Sum, apply.Uint64, mem, sys.Address(mem), r.Data[:n], fetched[:n]) != nil:
		return false
	}
	l.control.Wake(sys.Address(mem), len(mem))
	return true
}
