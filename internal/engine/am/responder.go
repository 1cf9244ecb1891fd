package am

import (
	"runtime"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// responderTurn is how many bytes one responder may execute before the others get their turn.
const responderTurn = 2 << 20

// A responder is the target's end of a connection: it decodes requests, however they are cut up,
// and has them executed. It is used under the polling lock, and never blocks.
//
// When replies do not fit, it stops reading. That cannot deadlock, because an origin takes in
// replies whatever else it is doing.
type responder struct {
	layer   *Layer
	rank    int
	conn    transport.Conn
	reader  transport.DirectReader // conn, if it can
	primer  transport.Primer       // likewise
	out     sendQueue
	sending *memory.Region // the memory that the last descriptor is sent from

	header   wire.Header
	inFrame  bool   // header is decoded, and its payload is due
	gathered []byte // a header, a buffered payload or an element that arrived in pieces
	stream   stream
	region   *memory.Region // the last-hit cache
	runs     []apply.Run
	drained  bool // the last Peek is used up
	resuming bool // on the loop's list
	// tentative says that nothing has arrived, on a lane that the origin may have given up: see Fallback.
	tentative bool

	// See disconnect.
	release             func()
	used, disconnecting bool
}

// stream is a payload that is applied as it arrives.
type stream struct {
	left   int
	dst    []byte // nil if the request was refused, and the payload is skipped
	region *memory.Region
}

// Ready implements [transport.Handler].
func (r *responder) Ready() {
	if r.conn == nil {
		return
	}
	if r.primer != nil {
		r.primer.Prime()
	}
	if err := r.serve(); err != nil {
		if r.close(); !r.disconnecting && !r.tentative {
			r.layer.job.Go(func() { _ = r.layer.job.Classify(r.rank, err) })
		}
	}
}

// resumed is a responder that gets another turn.
type resumed responder

func (r *resumed) Ready() {
	r.resuming = false
	(*responder)(r).Ready()
}

func (r *responder) serve() error {
	for budget := responderTurn; ; {
		if !r.out.empty() {
			if _, err := r.out.send(r.conn); err != nil {
				return err
			}
			if r.out.descriptors.Len() > 0 {
				return nil
			}
			r.endSend()
		}
		if budget <= 0 {
			if !r.resuming {
				r.resuming = true
				r.layer.loop.Resume((*resumed)(r))
			}
			return nil
		}
		n, err := r.takeIn()
		if n == 0 || err != nil {
			return err
		}
		r.used, r.tentative = true, false
		budget -= n + 256 // so that short messages, too, end a turn
		sys.RaceRelease()
	}
}

// takeIn executes some of what has arrived, and returns how much.
func (r *responder) takeIn() (int, error) {
	if s := &r.stream; r.drained && r.reader != nil && r.header.Op == wire.Put && len(s.dst) >= directReadMin && !s.region.Closed() {
		n, err := r.reader.ReadInto(s.dst)
		r.wrote(s.dst[:n])
		s.dst = s.dst[n:]
		r.advance(n)
		return n, err
	}
	arrived, err := r.conn.Peek()
	if len(arrived) == 0 {
		return 0, err
	}
	sys.RaceReceive()
	rest, unfetched := arrived, len(arrived)
	for len(rest) > 0 && err == nil && r.sending == nil && len(r.out.batch) < batchSize {
		if len(rest) <= unfetched && len(rest) > 2*wire.HeaderSize && !r.inFrame && len(r.gathered) == 0 {
			unfetched = len(rest) - r.prefetch(rest)
		}
		rest, err = r.decode(rest)
	}
	r.conn.Consume(len(arrived) - len(rest))
	r.drained = len(rest) == 0
	return len(arrived) - len(rest), err
}

// prefetch prefetches the memory of the next few requests, and returns how many bytes those take.
// Scattered updates then wait for their cache misses together, and not in turn.
func (r *responder) prefetch(arrived []byte) (n int) {
	const few = 32
	for i := 0; i < few && len(arrived)-n >= wire.HeaderSize; i++ {
		key, offset, size := wire.Peek(arrived[n:])
		if mem := r.find(key).Span(offset, 1); mem != nil {
			sys.Prefetch(&mem[0])
		}
		n += size
	}
	return n
}

// decode makes one step through the bytes, and returns the rest.
func (r *responder) decode(arrived []byte) (rest []byte, err error) {
	if !r.inFrame {
		header, rest := r.gather(arrived, wire.HeaderSize)
		if header == nil {
			return rest, nil
		}
		if err := r.header.Decode(header); err != nil {
			return nil, err
		}
		arrived, r.inFrame = rest, true
		if runtime.GOARCH != "amd64" {
			apply.Fence() // the origin's Fence relies on other cores, too, seeing requests in order
		}
		if r.header.Streamed() {
			r.startStream()
		}
	}
	if r.header.Streamed() {
		return r.continueStream(arrived)
	}
	payload, rest := r.gather(arrived, r.header.Payload())
	if payload == nil {
		return rest, nil
	}
	r.inFrame = false
	return rest, r.execute(payload)
}

// gather returns the next n bytes once they are all there: in place if they came in one piece.
func (r *responder) gather(arrived []byte, n int) (whole, rest []byte) {
	if len(r.gathered) == 0 && len(arrived) >= n {
		return arrived[:n], arrived[n:]
	}
	take := min(n-len(r.gathered), len(arrived))
	if r.gathered = append(r.gathered, arrived[:take]...); len(r.gathered) == n {
		whole, r.gathered = r.gathered, r.gathered[:0]
	}
	return whole, arrived[take:]
}

func (r *responder) startStream() {
	h := &r.header
	region := r.find(h.Key)
	r.stream = stream{left: int(h.Length), region: region, dst: region.Span(h.Offset, int64(h.Length))}
	if r.stream.dst == nil {
		r.refuse()
	}
}

func (r *responder) continueStream(arrived []byte) (rest []byte, err error) {
	s, h := &r.stream, &r.header
	if s.dst != nil && s.region.Closed() {
		s.dst, s.left, r.gathered = nil, s.left-len(r.gathered), r.gathered[:0]
		r.refuse()
	}
	n := min(len(arrived), s.left)
	piece, rest := arrived[:n], arrived[n:]
	switch {
	case s.dst == nil:
	case h.Op == wire.Put:
		apply.Copy(s.dst[:n], piece)
	default:
		size := apply.Type(h.Type).Size()
		if len(r.gathered) > 0 || n < size && n < s.left {
			piece, rest = r.gather(arrived, size)
		} else {
			piece, rest = arrived[:n-n%size], arrived[n-n%size:]
		}
		n = len(piece)
		err = r.layer.guard.Accumulate(apply.Op(h.Code), apply.Type(h.Type), s.dst[:n], sys.Address(s.dst), piece, nil)
	}
	if s.dst != nil {
		r.wrote(s.dst[:n])
		s.dst = s.dst[n:]
	}
	r.advance(n)
	return rest, err
}

func (r *responder) advance(n int) {
	if r.stream.left -= n; r.stream.left == 0 {
		r.inFrame, r.stream = false, stream{}
		r.acknowledge()
	}
}

// wrote wakes the goroutines that sleep on memory which a request has changed.
func (r *responder) wrote(mem []byte) { r.layer.control.Wake(sys.Address(mem), len(mem)) }

// sendFrom sends a reply's data from where it lies. No later request is executed until it has gone.
func (r *responder) sendFrom(region *memory.Region, data []byte) {
	r.out.seal(0, data, nil)
	// A connection's hold on pages cannot be ended, so it gets none of a region that can be closed.
	r.out.last().zeroCopy = r.header.Flags&wire.ZeroCopy != 0 && region.Key() < memory.SymmetricKeys
	r.sending = region
	region.BeginSend()
}

// stopSending copies what is left of a reply, if it lies in a region that is closing.
func (r *responder) stopSending(region *memory.Region) {
	if r.sending == region {
		last := r.out.last()
		last.body = slices.Clone(last.body)
		r.endSend()
	}
}

func (r *responder) endSend() {
	if r.sending != nil {
		r.sending.EndSend()
		r.sending = nil
	}
}

func (r *responder) close() {
	r.conn.Close()
	if r.conn = nil; r.release != nil {
		r.release()
	}
	r.out.drop(nil)
	r.endSend()
	delete(r.layer.responders, r)
}
