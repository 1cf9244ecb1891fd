package engine

import (
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
)

// directReadMin is the least that is worth a system call of its own, to save a copy.
const directReadMin = 16 << 10

// An expectation says what to do with one reply.
type expectation struct {
	dst     []byte
	scatter *Layout // where dst goes once it is whole
	result  *[]byte // instead of dst, for a reply of any length
	lent    *byte   // a payload that is in use until the reply, and must not be collected
	request *Request
	tag     uint32 // the handle whose flush reports a denial, if there is no request
}

// replyDecoder is the state between the pieces of a reply.
type replyDecoder struct {
	header [wire.ReplySize]byte
	have   int
	into   []byte // the part of the front expectation's buffer that is still to come
}

// receive takes in every reply that has arrived.
func (e *endpoint) receive() error {
	d := &e.reply
	for drained := false; ; drained = true {
		if drained && e.direct != nil && len(d.into) >= directReadMin {
			n, err := e.direct.ReadInto(d.into)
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
		sys.RaceAcquire()
		if err := e.decode(arrived); err != nil {
			return err
		}
		e.conn.Consume(len(arrived))
	}
}

func (e *endpoint) decode(arrived []byte) error {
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

func (e *endpoint) startReply(header []byte) error {
	reply, err := wire.DecodeReply(header)
	switch {
	case err != nil:
		return err
	case reply.Status == wire.Refused:
		e.noteRefusal(reply.Length)
		return nil
	case e.expected.Len() == 0:
		return fmt.Errorf("%w: a reply that nothing asked for", wire.ErrProtocol)
	}
	x := e.expected.At(0)
	if reply.Status == wire.Denied {
		if x.request == nil {
			e.noteRefusal(x.tag)
		}
		e.completeReply(e.denial())
		return nil
	}
	if x.result != nil && reply.Length <= wire.MaxData {
		x.dst = make([]byte, reply.Length)
		*x.result = x.dst
	}
	if int(reply.Length) != len(x.dst) {
		return fmt.Errorf("%w: a reply of %d bytes, not %d", wire.ErrProtocol, reply.Length, len(x.dst))
	}
	e.reply.into = x.dst
	e.advance(0)
	return nil
}

func (e *endpoint) advance(n int) {
	if e.reply.into = e.reply.into[n:]; len(e.reply.into) == 0 {
		e.reply.into = nil
		e.completeReply(nil)
	}
}

func (e *endpoint) completeReply(err error) {
	x := e.expected.At(0)
	if x.scatter != nil && err == nil {
		apply.Scatter(x.scatter.Mem, x.scatter.Base, x.scatter.Runs, x.dst)
	}
	x.request.finish(err)
	e.expected.Drop()
	e.answered.Inc()
}

func (e *endpoint) denial() error {
	return fmt.Errorf("%w: rank %d had closed that memory when the operation arrived", ErrRange, e.rank)
}

func (e *endpoint) noteRefusal(tag uint32) {
	e.troubled.Store(true)
	if e.refused == nil {
		e.refused = map[uint32]error{}
	}
	if len(e.refused) < maxExpected {
		e.refused[tag] = e.denial()
	}
}
