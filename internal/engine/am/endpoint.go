package am

import (
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/transport"
)

// An endpoint waits for at most maxPending replies, which scatter into at most about maxPendingRuns runs.
const (
	maxPending     = 4096
	maxPendingRuns = 16 << 10
)

// An Endpoint is the origin's end of one worker's connection to one rank.
// Requests are queued in it even before it is connected.
type Endpoint struct {
	layer   *Layer
	worker  *worker
	rank    int
	lane    transport.Lane // the one that was chosen for it, which it may fall back from
	caps    transport.Caps // of the one that it uses, under mu
	offload Offload        // nil unless the lane has one

	// Progress, for waiters, written under mu. A broken endpoint has made all the progress there is.
	answered atomic.Uint64 // replies received
	sent     atomic.Uint64 // send descriptors that have left
	readies  atomic.Uint64 // rises whenever the offload may have gained room
	broken   atomic.Bool
	troubled atomic.Bool   // broken, or refused is not empty: set before the progress that a flush waits for
	fenced   atomic.Bool   // later operations must follow the stream: see fence
	polls    atomic.Uint64 // by those who lock only to make progress: begun in the high half, under way in the low

	mu           sync.Mutex
	conn         transport.Conn         // nil until dialed, while dormant, and after a fault
	reader       transport.DirectReader // conn, if it can
	primer       transport.Primer       // likewise
	socket       disconnect
	err          error
	out          sendQueue
	pending      fifo.Queue[pendingReply]
	pendingRuns  int
	asked        uint64 // replies asked for
	lastData     uint64 // the latest of them that fills or frees a buffer
	lastZeroCopy uint64 // the value of sent once no payload is read from where it lies
	unasked      bool   // requests follow the last one that asked
	lastAt       int    // where the latest request starts in the batch, or -1
	reply        replyDecoder
	refused      map[uint32]error // by context, until that context's next flush
	issuers      issuers

	requests int  // since it was last quiet
	lone     bool // the last flush was for one request, so the next probably is too: see leave
	eager    eagerness

	sentMessage bool // which only FlushAll waits for
	coalescing  bool // on the loop's list of batches to send
	unflushed   bool // on the worker's list
	listedFirst bool // and not among its others
	listedAt    int  // its place among those, under worker.mu
}

// admit waits until the locked endpoint has room for a request. After an error it is unlocked.
func (e *Endpoint) admit(tag uint64) error {
	if e.err != nil || e.full() {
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
func (e *Endpoint) makeRoom() error {
	for e.err == nil && e.full() {
		e.send()
		sent, answered, full := e.sent.Load(), e.answered.Load(), e.full()
		if !full {
			break
		}
		e.mu.Unlock()
		e.layer.loop.WaitForCompletion(e.rank, nil, func() bool {
			return e.sent.Load() != sent || e.answered.Load() != answered || e.broken.Load()
		})
		e.mu.Lock()
	}
	if err := e.err; err != nil {
		e.mu.Unlock()
		return err
	}
	return nil
}

func (e *Endpoint) full() bool {
	return e.out.full() || e.pending.Len() >= maxPending || e.pendingRuns >= maxPendingRuns
}

// begin adds a request's header to the batch. Its payload follows.
func (e *Endpoint) begin(h *wire.Header) {
	e.lastAt, e.unasked = len(e.out.batch), true
	e.out.batch = h.Append(e.out.batch)
}

// carry adds a payload: by copy if it is small, and otherwise from where it lies, until the request hears.
func (e *Endpoint) carry(payload []byte, request *Request) {
	if len(payload) <= MaxCopied {
		e.out.batch = append(e.out.batch, payload...)
		return
	}
	request.Add(e.rank)
	e.out.seal(0, payload, request)
	e.lastAt, e.lastZeroCopy = -1, e.sent.Load()+uint64(e.out.descriptors.Len())
}

// beginBulk adds a large request that fetches nothing. It asks for a reply at once: that costs
// little beside the payload, and saves a flush a message of its own.
func (e *Endpoint) beginBulk(h *wire.Header, payload []byte, request *Request) {
	h.Flags |= wire.Answer
	e.begin(h)
	if !e.sendsZeroCopy(len(payload)) {
		e.carry(payload, request)
		e.expect()
		return
	}
	// The connection reads the payload until the target has it, which only the reply proves.
	e.carry(payload, nil)
	e.out.last().zeroCopy = true
	e.expectFor(request).payload = &payload[0]
}

// sendsZeroCopy reports whether the connection should read n bytes until the target has them. The origin then depends on
// the target for its buffer and cannot take it back, so that needs a progress thread there, and a job that ends with a loss.
func (e *Endpoint) sendsZeroCopy(n int) bool {
	least := e.caps.ZeroCopyFrom
	return least != 0 && int64(n) >= least && n > MaxCopied && e.layer.job.HasAgent(e.rank) && !e.layer.job.Survives()
}

// expect registers the reply that the latest request asked for.
func (e *Endpoint) expect() *pendingReply {
	e.asked++
	e.unasked = false
	return e.pending.Extend()
}

// expectFor is expect for a reply that fills or frees a buffer. request may be nil.
func (e *Endpoint) expectFor(request *Request) *pendingReply {
	request.Add(e.rank)
	p := e.expect()
	p.request, e.lastData = request, e.asked
	return p
}

// askAnswer makes sure that a reply will vouch for every request so far.
func (e *Endpoint) askAnswer() {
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

// leave unlocks the endpoint. Unless urgent, a small batch is coalesced.
func (e *Endpoint) leave(urgent bool) {
	if e.lone { // the request travels while its caller makes its way into the flush
		e.lone, urgent = false, true
		e.askAnswer()
	}
	if urgent || len(e.out.batch) >= batchSize || e.out.descriptors.Len() > 0 && len(e.out.batch) == 0 || e.eager.sendsNow() {
		e.send()
	} else if !e.coalescing {
		e.coalescing = true
		e.layer.loop.Coalesce(e)
	}
	e.mu.Unlock()
}

// SendCoalesced implements [progress.Batch].
func (e *Endpoint) SendCoalesced(overdue bool) {
	e.lockToPoll()
	defer e.unlockAfterPoll()
	if e.coalescing = false; overdue {
		e.eager.overdue()
	}
	e.send()
}

// send sends what fits. What does not is sent when the connection calls Ready.
func (e *Endpoint) send() {
	e.lastAt, e.eager.batched = -1, 0
	var finished int
	var err error
	switch {
	case e.conn == nil:
		if !e.out.empty() {
			e.reconnect()
		}
	case e.socket.lastAnswer != 0:
		finished, err = e.out.sendSealed(e.conn, int(e.socket.lastSent-e.sent.Load()))
	default:
		e.socket.used = true
		finished, err = e.out.send(e.conn)
		if err == nil && e.offload != nil {
			err = e.offload.Post()
		}
	}
	if len(e.out.batch) >= batchSize {
		e.out.seal(0, nil, nil)
	}
	if finished > 0 {
		e.sent.Add(uint64(finished))
		e.layer.loop.Notify()
	}
	if err != nil {
		e.fault(err)
	}
}

// Ready implements [transport.Handler].
func (e *Endpoint) Ready() {
	e.lockToPoll()
	defer e.unlockAfterPoll()
	if e.conn == nil {
		return
	}
	err := e.receive()
	if err == nil && e.offload != nil {
		e.readies.Inc()
		err = e.offload.Reap()
	}
	if err != nil {
		e.fault(err)
		return
	}
	if last := e.socket.lastAnswer; last != 0 && e.answered.Load() >= last {
		e.finishDisconnect()
	} else if e.out.descriptors.Len() > 0 {
		e.send()
	}
	e.retireIfQuiet() // so that a flush after a blocking call finds nothing to do
}

func (e *Endpoint) lockToPoll() {
	e.polls.Add(1<<32 + 1)
	e.mu.Lock()
}

func (e *Endpoint) unlockAfterPoll() {
	e.mu.Unlock()
	e.polls.Dec()
}

// contended reports that another goroutine is issuing an operation. A poller does not count.
func (e *Endpoint) contended() bool {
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
func (e *Endpoint) attach(conn transport.Conn, oneSided transport.OneSided, hasSocket bool) {
	e.lockToPoll()
	defer e.unlockAfterPoll()
	conn.Watch(e)
	if e.err != nil {
		conn.Close()
		return
	}
	if e.conn = conn; hasSocket {
		e.socket.release = e.layer.job.CountSocket(e.rank, e.closeIfIdle)
	}
	e.reader, _ = conn.(transport.DirectReader)
	e.primer, _ = conn.(transport.Primer)
	if e.offload != nil {
		e.offload.Attach(e, oneSided)
		e.readies.Inc()
	}
	e.send()
}

// fault stops using a connection that has failed. Pending operations stay pending until the job
// finds out why: the peer may have closed, ended the job or died, and only it knows which.
func (e *Endpoint) fault(cause error) {
	e.disconnect()
	e.layer.job.Go(func() { e.fail(e.layer.job.Classify(e.rank, cause)) })
}

func (e *Endpoint) disconnect() {
	e.conn.Close()
	e.conn, e.reader, e.primer = nil, nil, nil
	if e.socket.release != nil {
		e.socket.release()
	}
	e.socket = disconnect{}
}

// fail ends every pending operation. Afterwards the endpoint touches no buffer of theirs.
func (e *Endpoint) fail(err error) {
	e.mu.Lock()
	if e.err == nil {
		e.retireIfQuiet()
		e.err = err
		e.troubled.Store(true)
		if e.conn != nil {
			e.disconnect()
		}
		e.out.drop(err)
		for e.pending.Len() > 0 {
			e.pending.Pop().request.Finish(err)
		}
		if e.offload != nil {
			e.offload.Fail(err)
		}
		e.broken.Store(true)
	}
	e.mu.Unlock()
	e.layer.loop.Notify()
}
