package am

import (
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/sys"
)

// directReadMin is the least that is worth a system call of its own, to save a copy.
const directReadMin = 16 << 10

// A pendingReply says what to do with one reply.
type pendingReply struct {
	dst     []byte
	scatter *scatter // if set, the reply goes to these runs of dst
	result  *[]byte  // instead of dst, for a reply of any length
	payload *byte    // one that is in use until the reply, and must not be collected
	request *Request
	tag     uint32 // the context whose flush reports a denial, if there is no request
}

type scatter struct {
	base, bytes int64
	runs        []apply.Run
}

// replyDecoder is the state between the pieces of a reply.
type replyDecoder struct {
	header [wire.ReplySize]byte
	have   int
	into   []byte // the part of the front reply's buffer that is still to come
	// packed takes a reply that is to be scattered. Replies come one at a time, so one buffer serves them all.
	packed []byte
}

// receive takes in every reply that has arrived.
func (e *Endpoint) receive() error {
	d := &e.reply
	for drained := false; ; drained = true {
		if drained && e.reader != nil && len(d.into) >= directReadMin {
			n, err := e.reader.ReadInto(d.into)
			if n == 0 {
				return err
			}
			e.advance(n)
			continue
		}
		arrived, err := e.conn.Peek()
		if len(arrived) == 0 {
			return err
		}
		sys.RaceReceive()
		if err := e.decode(arrived); err != nil {
			return err
		}
		e.conn.Consume(len(arrived))
	}
}

func (e *Endpoint) decode(arrived []byte) error {
	d := &e.reply
	for len(arrived) > 0 {
		if n := min(len(d.into), len(arrived)); n > 0 {
			apply.Copy(d.into, arrived[:n])
			arrived = arrived[n:]
			e.advance(n)
			continue
		}
		header := arrived
		if d.have == 0 && len(arrived) >= wire.ReplySize {
			arrived = arrived[wire.ReplySize:]
		} else {
			n := copy(d.header[d.have:], arrived)
			if arrived, d.have = arrived[n:], d.have+n; d.have < wire.ReplySize {
				break
			}
			header, d.have = d.header[:], 0
		}
		if err := e.startReply(header); err != nil {
			return err
		}
	}
	return nil
}

func (e *Endpoint) startReply(header []byte) error {
	reply, err := wire.DecodeReply(header)
	switch {
	case err != nil:
		return err
	case reply.Status == wire.Refused:
		e.noteRefusal(reply.Length)
		return nil
	case reply.Status == wire.Crowded:
		e.startDisconnect()
		return nil
	case e.pending.Len() == 0:
		return fmt.Errorf("%w: a reply that nothing asked for", wire.ErrProtocol)
	}
	p := e.pending.At(0)
	if reply.Status == wire.Denied {
		if p.request == nil {
			e.noteRefusal(p.tag)
		}
		e.completeReply(e.denial())
		return nil
	}
	if p.result != nil && reply.Length <= wire.MaxData {
		p.dst = make([]byte, reply.Length)
		*p.result = p.dst
	}
	into := p.dst
	if p.scatter != nil {
		e.reply.packed = slices.Grow(e.reply.packed[:0], int(p.scatter.bytes))[:p.scatter.bytes]
		into = e.reply.packed
	}
	if int(reply.Length) != len(into) {
		return fmt.Errorf("%w: a reply of %d bytes, not %d", wire.ErrProtocol, reply.Length, len(into))
	}
	e.reply.into = into
	e.advance(0)
	return nil
}

func (e *Endpoint) advance(n int) {
	if e.reply.into = e.reply.into[n:]; len(e.reply.into) == 0 {
		e.reply.into = nil
		e.completeReply(nil)
	}
}

func (e *Endpoint) completeReply(err error) {
	p := e.pending.At(0)
	if s := p.scatter; s != nil {
		if e.pendingRuns -= len(s.runs); err == nil {
			apply.Scatter(p.dst, s.base, s.runs, e.reply.packed)
		}
	}
	p.request.Finish(err)
	e.pending.Drop()
	e.answered.Inc()
}

func (e *Endpoint) denial() error {
	return fmt.Errorf("%w: rank %d had closed that memory when the operation arrived", job.ErrRange, e.rank)
}

func (e *Endpoint) noteRefusal(tag uint32) {
	e.troubled.Store(true)
	if e.refused == nil {
		e.refused = map[uint32]error{}
	}
	if len(e.refused) < maxPending {
		e.refused[tag] = e.denial()
	}
}
