package engine

import (
	"runtime"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// inletTurn is how many bytes one inlet may execute before the others get their turn.
const inletTurn = 2 << 20

// An inlet is the target's end of a connection: it decodes requests, however they are cut up,
// and has them executed. It is used under Pool.polling, and never blocks.
//
// When replies do not fit, it stops reading. That cannot deadlock, because an origin takes in
// replies whatever else it is doing.
type inlet struct {
	pool   *Pool
	rank   int
	conn   transport.Conn
	direct transport.DirectReader // conn, if it can
	primer transport.Primer       // likewise
	out    outbox
	loan   *Region // the memory that the last parcel is sent from

	header   wire.Header
	inFrame  bool   // header is decoded, and its payload is due
	gathered []byte // a header, a buffered payload or an element that arrived in pieces
	stream   stream
	region   *Region // the last one used
	runs     []apply.Run
	drained  bool // the last Peek is used up
	resuming bool // on the pool's list
}

// stream is a payload that is applied as it arrives.
type stream struct {
	left   int
	dst    []byte // nil if the request was refused, and the payload is skipped
	region *Region
}

// Ready implements [transport.Handler].
func (in *inlet) Ready() {
	if in.conn == nil {
		return
	}
	if in.primer != nil {
		in.primer.Prime()
	}
	if err := in.serve(); err != nil {
		in.close()
		in.pool.Go(func() { _ = in.pool.judge(in.rank, err) })
	}
}

func (in *inlet) serve() error {
	for budget := inletTurn; ; {
		if !in.out.empty() {
			if _, err := in.out.pump(in.conn); err != nil {
				return err
			}
			if in.out.parcels.Len() > 0 {
				return nil
			}
			in.endLoan()
		}
		if budget <= 0 {
			in.pool.resumeLater(in)
			return nil
		}
		n, err := in.takeIn()
		if n == 0 || err != nil {
			return err
		}
		budget -= n + 256 // so that short messages, too, end a turn
		sys.RaceRelease()
	}
}

// takeIn executes some of what has arrived, and returns how much.
func (in *inlet) takeIn() (int, error) {
	if s := &in.stream; in.drained && in.direct != nil && in.header.Op == wire.Put && len(s.dst) >= directReadMin && !s.region.closed {
		n, err := in.direct.ReadInto(s.dst)
		s.dst = s.dst[n:]
		in.advance(n)
		return n, err
	}
	arrived, err := in.conn.Peek()
	if len(arrived) == 0 {
		return 0, err
	}
	sys.RaceAcquire()
	rest, unforeseen := arrived, len(arrived)
	for len(rest) > 0 && err == nil && in.loan == nil && len(in.out.batch) < batchSize {
		if len(rest) <= unforeseen && len(rest) > 2*wire.HeaderSize && !in.inFrame && len(in.gathered) == 0 {
			unforeseen = len(rest) - in.foresee(rest)
		}
		rest, err = in.decode(rest)
	}
	in.conn.Consume(len(arrived) - len(rest))
	in.drained = len(rest) == 0
	return len(arrived) - len(rest), err
}

// foresee prefetches the memory of the next few requests, and returns how many bytes those take.
// Scattered updates then wait for their cache misses together, and not in turn.
func (in *inlet) foresee(arrived []byte) (n int) {
	const few = 32
	for i := 0; i < few && len(arrived)-n >= wire.HeaderSize; i++ {
		key, offset, size := wire.Glance(arrived[n:])
		if mem := in.find(key).span(offset, 1); mem != nil {
			sys.Prefetch(&mem[0])
		}
		n += size
	}
	return n
}

// decode makes one step through the bytes, and returns the rest.
func (in *inlet) decode(arrived []byte) (rest []byte, err error) {
	if !in.inFrame {
		header, rest := in.gather(arrived, wire.HeaderSize)
		if header == nil {
			return rest, nil
		}
		if err := in.header.Decode(header); err != nil {
			return nil, err
		}
		arrived, in.inFrame = rest, true
		if runtime.GOARCH != "amd64" {
			apply.Fence() // the origin's Fence relies on other cores, too, seeing requests in order
		}
		if in.header.Streamed() {
			in.startStream()
		}
	}
	if in.header.Streamed() {
		return in.continueStream(arrived)
	}
	payload, rest := in.gather(arrived, in.header.Payload())
	if payload == nil {
		return rest, nil
	}
	in.inFrame = false
	return rest, in.execute(payload)
}

// gather returns the next n bytes once they are all there: in place if they came in one piece.
func (in *inlet) gather(arrived []byte, n int) (whole, rest []byte) {
	if len(in.gathered) == 0 && len(arrived) >= n {
		return arrived[:n], arrived[n:]
	}
	take := min(n-len(in.gathered), len(arrived))
	if in.gathered = append(in.gathered, arrived[:take]...); len(in.gathered) == n {
		whole, in.gathered = in.gathered, in.gathered[:0]
	}
	return whole, arrived[take:]
}

func (in *inlet) startStream() {
	h := &in.header
	region := in.find(h.Key)
	in.stream = stream{left: int(h.Length), region: region, dst: region.span(h.Offset, int64(h.Length))}
	if in.stream.dst == nil {
		in.refuse()
	}
}

func (in *inlet) continueStream(arrived []byte) (rest []byte, err error) {
	s, h := &in.stream, &in.header
	if s.dst != nil && s.region.closed {
		s.dst, s.left, in.gathered = nil, s.left-len(in.gathered), in.gathered[:0]
		in.refuse()
	}
	n := min(len(arrived), s.left)
	piece, rest := arrived[:n], arrived[n:]
	switch {
	case s.dst == nil:
	case h.Op == wire.Put:
		store(s.dst[:n], piece)
		s.dst = s.dst[n:]
	default:
		size := apply.Type(h.Type).Size()
		if len(in.gathered) > 0 || n < size && n < s.left {
			piece, rest = in.gather(arrived, size)
		} else {
			piece, rest = arrived[:n-n%size], arrived[n-n%size:]
		}
		n = len(piece)
		err = in.pool.guard.Accumulate(apply.Op(h.Code), apply.Type(h.Type), s.dst[:n], sys.Address(s.dst), piece, nil)
		s.dst = s.dst[n:]
	}
	in.advance(n)
	return rest, err
}

func (in *inlet) advance(n int) {
	if in.stream.left -= n; in.stream.left == 0 {
		in.inFrame, in.stream = false, stream{}
		in.acknowledge()
	}
}

// lend sends a reply's data from where it lies. No later request is executed until it has gone.
func (in *inlet) lend(region *Region, data []byte) {
	in.out.seal(0, data, nil)
	// A connection's hold on pages cannot be ended, so it gets none of a region that can be closed.
	in.out.last().lend = in.header.Flags&wire.Lend != 0 && region.key < firstFreeKey
	in.loan = region
	region.lent++
}

// returnLoan copies what is left of a reply, if it lies in a region that is closing.
func (in *inlet) returnLoan(region *Region) {
	if in.loan == region {
		last := in.out.last()
		last.body = slices.Clone(last.body)
		in.endLoan()
	}
}

func (in *inlet) endLoan() {
	if in.loan != nil {
		in.loan.lent--
		in.loan = nil
	}
}

func (in *inlet) close() {
	in.conn.Close()
	in.conn = nil
	in.out.drop(nil)
	in.endLoan()
	delete(in.pool.inlets, in)
}
