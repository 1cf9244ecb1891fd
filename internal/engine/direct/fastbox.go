package direct

import "sync/atomic"

// A FastBox takes one short request at a time from a neighbour that runs C, and would otherwise call into Go twice: for the
// request, and for its flush. It reaches memory that cannot be mapped, but only while its owner spins for requests anyway.
// capi/mpi/fast_box.c is the origin, and nothing depends on it: what the box does not take goes the served path.
//
//  1. The owner counts itself in servers while it spins. That is only a hint.
//  2. An origin takes claim, which keeps other origins out. It writes the request, and then the next number in posted.
//  3. Whoever swaps that number for 0 has the request. The owner does so to execute it, and the origin to withdraw it.
//     So an origin never waits for an owner that has stopped spinning, and no request takes effect twice.
//  4. The owner writes the reply, and then the request's number in answered.
//  5. The origin reads the reply, and gives up claim.
//
// Words with different writers or readers are on different pairs of cache lines.
type FastBox struct {
	servers atomic.Int32
	_       [124]byte

	claim, sequence uint64 // the origins' own
	_               [112]byte

	posted  atomic.Uint64
	request FastRequest
	_       [64]byte

	answered atomic.Uint64
	refused  uint64
	fetched  [FastBytes]byte
	_        [112 - FastBytes]byte
}

// FastBytes is the most that a request moves.
const FastBytes = 32

// A FastOp is what a [FastRequest] asks for.
type FastOp uint32

// FastFetchAdd is an accumulate, on one 64-bit integer.
const (
	FastPut FastOp = iota
	FastGet
	FastFetchAdd
)

// A FastRequest shares a cache line with the word that announces it.
type FastRequest struct {
	Op     FastOp
	Length uint32
	Key    uint64
	Offset int64
	Data   [FastBytes]byte
}

// Open tells origins that the caller will call Serve again and again, until Close.
func (b *FastBox) Open() { b.servers.Add(1) }

// Close undoes Open.
func (b *FastBox) Close() { b.servers.Add(-1) }

// Posted reports whether Serve is likely to find a request.
func (b *FastBox) Posted() bool { return b.posted.Load() != 0 }

// Serve has a request executed, if there is one. execute returns false to refuse it, and has then changed nothing.
func (b *FastBox) Serve(execute func(r *FastRequest, fetched *[FastBytes]byte) bool) {
	number := b.posted.Swap(0)
	if number == 0 {
		return
	}
	refused := uint64(1)
	if execute(&b.request, &b.fetched) {
		refused = 0
	}
	b.refused = refused
	b.answered.Store(number)
}
