package engine

import (
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/transport"
)

// maxExpected bounds the replies that an endpoint waits for.
const maxExpected = 4096

// An endpoint is the origin's end of one worker's connection to one rank.
// Requests gather in it even before it is connected.
type endpoint struct {
	pool   *Pool
	worker *worker
	rank   int
	path   transport.Kind

	// Progress, for waiters. A broken endpoint has made all the progress there is.
	answered atomic.Uint64 // replies received
	shipped  atomic.Uint64 // parcels that have left
	broken   atomic.Bool
	troubled atomic.Bool   // broken, or refused is not empty: set before the progress that a flush waits for
	fenced   atomic.Bool   // later operations must follow the stream: see fence
	polls    atomic.Uint64 // by those who lock only to make progress: begun in the high half, under way in the low

	mu       sync.Mutex
	conn     transport.Conn         // nil until dialed, and after a fault
	direct   transport.DirectReader // conn, if it can
	primer   transport.Primer       // likewise
	err      error
	out      outbox
	expected fifo.Queue[expectation]
	asked    uint64 // replies asked for
	lastData uint64 // the latest of them that fills or frees a buffer
	lastLoan uint64 // the value of shipped once no payload is on loan
	unasked  bool   // requests follow the last one that asked
	lastAt   int    // where the latest request starts in the batch, or -1
	reply    replyDecoder
	refused  map[uint32]error // by handle tag, until that handle's next flush
	issuers  issuers
	rdma     rdmaLane

	requests int  // since it was last quiet
	lone     bool // the last flush was for one request, so the next probably is too: see leave

	sentMessage bool // which only the last flush waits for
	gathering   bool // on the pool's list of batches to send
	unflushed   bool // on the worker's list
	listedFirst bool // and not among its others
	listedAt    int  // its place among those, under worker.mu
}

// enter locks the endpoint once it has room for a request.
func (e *endpoint) enter(tag uint64) error {
	e.mu.Lock()
	return e.admit(tag)
}

// admit is enter for a caller that has the lock. After an error it is unlocked.
func (e *endpoint) admit(tag uint64) error {
	if e.err != nil || e.crowded() {
		if err := e.makeRoom(); err != nil {
			return err
		}
	}
	if !e.unflushed {
		if e.primer != nil {
			e.primer.Prime()
		}
		e.unflushed, e.issuers.latest, e.requests = true, tag, 0
		e.worker.enlist(e)
	}
	e.requests++
	e.issuers.add(tag)
	return nil
}

// makeRoom is admit for a request that no flush has to wait for.
func (e *endpoint) makeRoom() error {
	for e.err == nil && e.crowded() {
		e.pump()
		shipped, answered, crowded := e.shipped.Load(), e.answered.Load(), e.crowded()
		if !crowded {
			break
		}
		e.mu.Unlock()
		e.pool.settle(e.rank, func() bool {
			return e.shipped.Load() != shipped || e.answered.Load() != answered || e.broken.Load()
		})
		e.mu.Lock()
	}
	if err := e.err; err != nil {
		e.mu.Unlock()
		return err
	}
	return nil
}

func (e *endpoint) crowded() bool { return e.out.full() || e.expected.Len() >= maxExpected }

// begin adds a request's header to the batch. Its payload follows.
func (e *endpoint) begin(h *wire.Header) {
	e.lastAt, e.unasked = len(e.out.batch), true
	e.out.batch = h.Append(e.out.batch)
}

// carry adds a payload: by copy if it is small, and otherwise by loan until the request hears.
func (e *endpoint) carry(payload []byte, request *Request) {
	if len(payload) <= MaxCopied {
		e.out.batch = append(e.out.batch, payload...)
		return
	}
	request.add(e.rank)
	e.out.seal(0, payload, request)
	e.lastAt, e.lastLoan = -1, e.shipped.Load()+uint64(e.out.parcels.Len())
}

// beginBulk adds a large request that fetches nothing. It asks for a reply at once: that costs
// little beside the payload, and saves a flush a message of its own.
func (e *endpoint) beginBulk(h *wire.Header, payload []byte, request *Request) {
	h.Flags |= wire.Answer
	e.begin(h)
	if !e.lends(len(payload)) {
		e.carry(payload, request)
		e.expect()
		return
	}
	// The connection reads the payload until the target has it, which only the reply proves.
	e.carry(payload, nil)
	e.out.last().lend = true
	e.expectFor(request).lent = &payload[0]
}

// lends reports whether n bytes are worth sending without a copy. The origin then depends on the
// target for its buffer and cannot take it back, so that needs an agent there, and a job that ends with a loss.
func (e *endpoint) lends(n int) bool {
	if e.path != transport.TCP || n <= MaxCopied || !e.pool.cards[e.rank].agent || e.pool.Survives() {
		return false
	}
	least := config.TCPZeroCopy.Get(e.pool.settings)
	return least != 0 && int64(n) >= least
}

// expect registers the reply that the latest request asked for.
func (e *endpoint) expect() *expectation {
	e.asked++
	e.unasked = false
	return e.expected.Extend()
}

// expectFor is expect for a reply that fills or frees a buffer. request may be nil.
func (e *endpoint) expectFor(request *Request) *expectation {
	request.add(e.rank)
	x := e.expect()
	x.request, e.lastData = request, e.asked
	return x
}

// askAnswer makes sure that a reply will vouch for every request so far.
func (e *endpoint) askAnswer() {
	switch {
	case !e.unasked:
		return
	case e.lastAt >= 0:
		wire.AskAnswer(e.out.batch[e.lastAt:])
	default:
		e.begin(&wire.Header{Op: wire.Flush, Flags: wire.Answer})
	}
	e.expect()
}

// leave unlocks the endpoint. Unless urgent, a small batch waits for company.
func (e *endpoint) leave(urgent bool) {
	if e.lone { // the request travels while its caller makes its way into the flush
		e.lone, urgent = false, true
		e.askAnswer()
	}
	if urgent || len(e.out.batch) >= batchSize || e.out.parcels.Len() > 0 && len(e.out.batch) == 0 {
		e.pump()
	} else if !e.gathering {
		e.gathering = true
		e.pool.gather(e)
	}
	e.mu.Unlock()
}

// pump sends what fits. What does not is sent when the connection calls Ready.
func (e *endpoint) pump() {
	e.lastAt = -1
	var finished int
	var err error
	if e.conn != nil {
		finished, err = e.out.pump(e.conn)
		if err == nil {
			err = e.rdma.post()
		}
	}
	if len(e.out.batch) >= batchSize {
		e.out.seal(0, nil, nil)
	}
	if finished > 0 {
		e.shipped.Add(uint64(finished))
		e.pool.Notify()
	}
	if err != nil {
		e.fault(err)
	}
}

// Ready implements [transport.Handler].
func (e *endpoint) Ready() {
	e.lockToPoll()
	defer e.unlockAfterPoll()
	if e.conn == nil {
		return
	}
	err := e.receive()
	if err == nil {
		err = e.rdma.reap()
	}
	if err != nil {
		e.fault(err)
		return
	}
	if e.out.parcels.Len() > 0 {
		e.pump()
	}
	e.retireIfQuiet() // so that a flush after a blocking call finds nothing to do
}

func (e *endpoint) lockToPoll() {
	e.polls.Add(1<<32 + 1)
	e.mu.Lock()
}

func (e *endpoint) unlockAfterPoll() {
	e.mu.Unlock()
	e.polls.Dec()
}

// contended reports that another goroutine is issuing an operation. A poller does not count.
func (e *endpoint) contended() bool {
	polls := e.polls.Load()
	if uint32(polls) != 0 {
		return false
	}
	if e.mu.TryLock() {
		e.mu.Unlock()
		return false
	}
	return e.polls.Load() == polls
}

// attach gives the endpoint its connection.
func (e *endpoint) attach(conn transport.Conn, oneSided transport.OneSided) {
	e.lockToPoll()
	defer e.unlockAfterPoll()
	conn.Watch(e)
	if e.err != nil {
		conn.Close()
		return
	}
	e.conn = conn
	e.direct, _ = conn.(transport.DirectReader)
	e.primer, _ = conn.(transport.Primer)
	e.rdma.attach(oneSided)
	e.pump()
}

// fault stops using a connection that has failed. Pending operations stay pending until the link
// says why: the peer may have closed, ended the job or died, and only it knows which.
func (e *endpoint) fault(cause error) {
	e.disconnect()
	e.pool.Go(func() { e.fail(e.pool.judge(e.rank, cause)) })
}

func (e *endpoint) disconnect() {
	e.conn.Close()
	e.conn, e.direct, e.primer = nil, nil, nil
}

// fail ends every pending operation. Afterwards the endpoint touches no buffer of theirs.
func (e *endpoint) fail(err error) {
	e.mu.Lock()
	if e.err == nil {
		e.retireIfQuiet()
		e.err = err
		e.troubled.Store(true)
		if e.conn != nil {
			e.disconnect()
		}
		e.out.drop(err)
		for e.expected.Len() > 0 {
			e.expected.Pop().request.finish(err)
		}
		e.rdma.drop(err)
		e.broken.Store(true)
	}
	e.mu.Unlock()
	e.pool.Notify()
}
