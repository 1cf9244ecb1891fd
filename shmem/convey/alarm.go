package convey

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/farside/farside/internal/engine"
)

// An alarm spreads the failure of an exchange. The PE that fails tells PE 0, which decides between
// failure and success, so all PEs agree. The news then goes down the tree. It is an engine service,
// and so reaches a PE whose producer is blocked, or that has not begun the exchange yet.
type alarm struct {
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

func newAlarm(pool *engine.Pool, id uint64, me int, ranks []int) *alarm {
	a := &alarm{pool: pool, id: id, root: ranks[0], number: 1, failures: map[uint64]*Error{}}
	for _, child := range childrenOf(me, len(ranks)) {
		a.children = append(a.children, ranks[child])
	}
	pool.SetHandler(id, a.serve)
	return a
}

// next returns the number of the exchange that is about to begin.
func (a *alarm) next() uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.number
}

// listen has f called, briefly and at most once before end, if the current exchange fails.
func (a *alarm) listen(f func(*Error)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listener = f
	if failure := a.failures[a.number]; failure != nil {
		f(failure)
	}
}

func (a *alarm) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.failures, a.number)
	a.number++
	a.listener, a.decided = nil, false
}

// succeed is PE 0's decision that the current exchange is over. It is refused after a failure.
func (a *alarm) succeed() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.decided = a.failures[a.number] == nil
	return a.decided
}

// raise asks PE 0 to fail an exchange.
func (a *alarm) raise(number uint64, failure *Error) {
	request := failure.append(binary.LittleEndian.AppendUint64(nil, number))
	if a.pool.Rank() == a.root {
		a.serve(a.root, request)
	} else {
		a.call(a.root, request)
	}
}

func (a *alarm) serve(_ int, request []byte) []byte {
	if len(request) < wordSize+errorHeaderSize {
		return nil
	}
	request = slices.Clone(request) // it is passed on after this returns
	number, failure := binary.LittleEndian.Uint64(request), parseError(request[wordSize:])
	a.mu.Lock()
	defer a.mu.Unlock()
	if number < a.number || number == a.number && a.decided || a.failures[number] != nil {
		return nil
	}
	a.failures[number] = failure
	for _, child := range a.children {
		a.call(child, request)
	}
	if number == a.number && a.listener != nil {
		a.listener(failure)
	}
	return nil
}

// call delivers a request in the background. It fails only if that rank or the job is lost,
// which ends every PE's wait by itself.
func (a *alarm) call(rank int, request []byte) {
	a.calls.Add(1)
	if !a.pool.Go(func() {
		defer a.calls.Done()
		_, _ = a.pool.NewContext().Call(rank, a.id, request)
	}) {
		a.calls.Done()
	}
}
