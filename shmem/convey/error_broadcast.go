package convey

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/farside/farside/internal/engine"
)

// An errorBroadcast spreads the failure of an exchange. The PE that fails tells PE 0, which decides
// between failure and success, so all PEs agree. The error then goes down the tree. It travels in active
// messages, and so reaches a PE whose producer is blocked, or that has not begun the exchange yet.
type errorBroadcast struct {
	pool     *engine.Pool
	id       uint64
	root     int   // the rank of PE 0
	children []int // as ranks
	calls    sync.WaitGroup

	mu       sync.Mutex
	number   uint64            // of the current exchange, or else the next
	decided  bool              // it has succeeded
	listener func(*Error)      // while it runs
	failures map[uint64]*Error // of it, and of later ones
}

func newErrorBroadcast(pool *engine.Pool, id uint64, me int, ranks []int) *errorBroadcast {
	b := &errorBroadcast{pool: pool, id: id, root: ranks[0], number: 1, failures: map[uint64]*Error{}}
	for _, child := range childrenOf(me, len(ranks)) {
		b.children = append(b.children, ranks[child])
	}
	pool.SetHandler(id, b.serve)
	return b
}

// next returns the number of the exchange that is about to begin.
func (b *errorBroadcast) next() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.number
}

// listen has f called, briefly and at most once before end, if the current exchange fails.
func (b *errorBroadcast) listen(f func(*Error)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listener = f
	if failure := b.failures[b.number]; failure != nil {
		f(failure)
	}
}

func (b *errorBroadcast) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.failures, b.number)
	b.number++
	b.listener, b.decided = nil, false
}

// succeed is PE 0's decision that the current exchange is over. It is refused after a failure.
func (b *errorBroadcast) succeed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decided = b.failures[b.number] == nil
	return b.decided
}

// raise asks PE 0 to fail an exchange.
func (b *errorBroadcast) raise(number uint64, failure *Error) {
	request := failure.append(binary.LittleEndian.AppendUint64(nil, number))
	if b.pool.Rank() == b.root {
		b.serve(b.root, request)
	} else {
		b.call(b.root, request)
	}
}

func (b *errorBroadcast) serve(_ int, request []byte) []byte {
	if len(request) < wordSize+errorHeaderSize {
		return nil
	}
	request = slices.Clone(request) // it is passed on after this returns
	number, failure := binary.LittleEndian.Uint64(request), parseError(request[wordSize:])
	b.mu.Lock()
	defer b.mu.Unlock()
	if number < b.number || number == b.number && b.decided || b.failures[number] != nil {
		return nil
	}
	b.failures[number] = failure
	for _, child := range b.children {
		b.call(child, request)
	}
	if number == b.number && b.listener != nil {
		b.listener(failure)
	}
	return nil
}

// call delivers a request in the background. It fails only if that rank or the job is lost,
// which ends every PE's wait by itself.
func (b *errorBroadcast) call(rank int, request []byte) {
	b.calls.Add(1)
	if !b.pool.Go(func() {
		defer b.calls.Done()
		_, _ = b.pool.NewContext().Call(rank, b.id, request)
	}) {
		b.calls.Done()
	}
}
