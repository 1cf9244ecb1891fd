package engine

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// What ranks say to each other over links.
const (
	// Requests.
	topicSegment     oob.Topic = iota + 1 // its index → the owner's address, and the descriptor
	topicBlock                            // see FindBlock
	topicOffer                            // see transport.Exchange
	topicNameAddress                      // see cmaWorks

	// Notices.
	topicAbort // rank, status, cause
	topicLost  // rank, cause
	topicArrived
	topicReleased
	topicFinished
	topicAreYouAbsent // a Dependency's identifier and scope
	topicAbsent       // the identifier, and the rank that is closing
)

// ask sends a request over the link to a rank, and parks until it is answered.
func (p *Pool) ask(rank int, topic oob.Topic, payload []byte) (oob.Reply, error) {
	defer p.parked(&Wait{Ranks: p.ranks[rank : rank+1], Detail: "for an answer"})()
	reply, err := p.mesh.Call(rank, topic, payload)
	sys.RaceAcquire()
	switch {
	case errors.As(err, new(oob.RefusalError)):
		return reply, fmt.Errorf("rank %d: %w", rank, err)
	case err != nil:
		return reply, p.unreachable(rank, err)
	}
	return reply, nil
}

// parked reports a wait that Go, not Wait, will end.
func (p *Pool) parked(w *Wait) (end func()) {
	began := sys.Nanotime()
	entry := p.beginReport(w, began)
	p.agent.relieve()
	return func() { p.endWait(&entry.Wait, entry, began) }
}

// linkHandler is the pool as a [oob.Handler].
type linkHandler Pool

func (h *linkHandler) Request(from int, topic oob.Topic, payload []byte) (oob.Reply, error) {
	p := (*Pool)(h)
	switch topic {
	case topicSegment:
		return p.lendSegment(payload)
	case topicBlock:
		return p.lendBlock(payload)
	case topicNameAddress:
		return oob.Reply{Payload: binary.LittleEndian.AppendUint64(nil, p.nameAddress()), FD: -1}, nil
	case topicOffer:
		reply, err := p.answerOffer(from, payload)
		return oob.Reply{Payload: reply, FD: -1}, err
	default:
		return oob.Reply{}, fmt.Errorf("unknown request %d", topic)
	}
}

func (h *linkHandler) Notice(from int, topic oob.Topic, payload []byte) {
	p := (*Pool)(h)
	if p.peers[from].lost.Load() != nil {
		return // it may have come back, and think that everyone else is gone
	}
	switch topic {
	case topicLost:
		if rank, cause, ok := cutNumber(payload); ok && rank >= 0 && rank < p.size {
			_ = p.lose(rank, string(cause))
		}
	case topicAbort:
		if e := decodeAbort(payload); e != nil {
			p.abort(e)
		}
	case topicAreYouAbsent:
		if id, scope, ok := decodePair(payload); ok {
			p.answerIfAbsent(from, id, scope)
		}
	case topicAbsent:
		if id, closer, ok := decodePair(payload); ok {
			p.hearAbsent(from, id, closer)
		}
	default:
		p.meeting.hear(from, topic)
	}
}

func encodeAbort(e *AbortError) []byte {
	return withNumber(e.Rank, withNumber(e.Status, []byte(e.Cause.Error())))
}

// decodeAbort returns nil if the notice is too short.
func decodeAbort(notice []byte) *AbortError {
	rank, rest, _ := cutNumber(notice)
	status, cause, ok := cutNumber(rest)
	if !ok {
		return nil
	}
	return &AbortError{Rank: rank, Status: status, Cause: errors.New(string(cause))}
}

func withNumber(n int, rest []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(n)), rest...)
}

func cutNumber(b []byte) (n int, rest []byte, ok bool) {
	if len(b) < 4 {
		return 0, nil, false
	}
	return int(int32(binary.LittleEndian.Uint32(b))), b[4:], true
}

func (h *linkHandler) Socket(from int, purpose oob.Purpose, fd int) {
	p := (*Pool)(h)
	if err := p.acceptSocket(from, transport.Kind(purpose), fd); err != nil && !errors.Is(err, ErrClosed) {
		_ = p.unreachable(from, err)
	}
}

func (h *linkHandler) Ended(rank int, cause error) {
	p := (*Pool)(h)
	if errors.Is(cause, oob.ErrDeparted) {
		p.meeting.hear(rank, topicFinished)
	} else if p.PeerErr(rank) == nil && !p.endsSoon() { // a link that was still being made has no last words
		_ = p.lose(rank, cause.Error())
	}
}

func (h *linkHandler) Failed(err error) { (*Pool)(h).Abort(1, err) }
