package job

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// What ranks say to each other on the out-of-band channel.
const (
	// Requests, which the other parts handle.
	TopicSegment     oob.Topic = iota + 1 // a segment's index → its address, and its descriptor
	TopicBlock                            // a shared block's name → its place
	TopicConnect                          // see transport.Exchange
	TopicNameAddress                      // → where the rank keeps its name
	TopicTrace                            // an offset → a piece of the rank's trace
	topicRecord                           // see Job.Publish

	// Notices.
	topicAbort // abortNotice, then the cause
	topicLost  // the rank, then the cause
	topicArrived
	topicReleased
	topicFinished
	topicQuery     // a dependency's identifier and scope
	topicFinalized // the identifier, and the rank that is closing
	topicProbe     // see package finalize
	topicCount
)

// MaxPayload bounds a request and its reply.
const MaxPayload = oob.MaxPayload

// Reply answers a request. Its descriptor is -1 unless it carries one.
type Reply = oob.Reply

// A RequestHandler runs on the channel's goroutine for that rank, so it must not wait for another rank.
type RequestHandler func(from int, payload []byte) (Reply, error)

// A SocketHandler takes over the other end of [Job.Socket].
type SocketHandler func(from int, lane transport.Lane, socket int) error

// HandleRequests names who answers a topic. Like HandleSockets, it is called between Prepare and Start.
func (j *Job) HandleRequests(topic oob.Topic, h RequestHandler) { j.requests[topic] = h }

// HandleSockets names who gets the sockets that peers dial.
func (j *Job) HandleSockets(h SocketHandler) { j.sockets = h }

// Ask sends a request to a rank, and blocks until it is answered. The reply's descriptor is the caller's to close.
func (j *Job) Ask(rank int, topic oob.Topic, payload []byte) (Reply, error) {
	defer j.hooks.Blocked(j.Only(rank), "for an answer", 0)()
	reply, err := j.Call(rank, topic, payload)
	switch {
	case errors.As(err, new(oob.RefusalError)):
		return reply, fmt.Errorf("rank %d: %w", rank, err)
	case err != nil:
		return reply, j.Unreachable(rank, err)
	}
	return reply, nil
}

// Call is Ask for the engine's own goroutines. It shows no wait, and draws no conclusion from an error.
func (j *Job) Call(rank int, topic oob.Topic, payload []byte) (Reply, error) {
	defer sys.RaceReceive()
	return j.channel.Call(rank, topic, payload)
}

// Connect makes sure that the channel reaches a rank, so that the rank's end would be noticed.
func (j *Job) Connect(rank int) error {
	if rank == j.rank {
		return nil
	}
	return j.channel.Connect(rank)
}

// Socket returns a new authenticated socket to a rank, for a lane's driver.
func (j *Job) Socket(rank int, lane transport.Lane) (int, error) {
	return j.channel.Socket(rank, oob.Purpose(lane+1), j.caps[lane].Has(transport.Network))
}

// tell sends a notice, unless the rank is lost.
func (j *Job) tell(rank int, topic oob.Topic, payload ...byte) {
	if j.PeerErr(rank) != nil {
		return
	}
	if err := j.channel.Notify(rank, topic, payload); err != nil {
		_ = j.Unreachable(rank, err)
	}
}

// channelHandler is the job as an [oob.Handler].
type channelHandler Job

func (h *channelHandler) Request(from int, topic oob.Topic, payload []byte) (Reply, error) {
	if topic >= topicCount || h.requests[topic] == nil {
		return Reply{}, fmt.Errorf("unknown request %d", topic)
	}
	return h.requests[topic](from, payload)
}

func (h *channelHandler) Notice(from int, topic oob.Topic, payload []byte) {
	j := (*Job)(h)
	if j.IsLost(from) {
		return // it may have come back, and think that everyone else is gone
	}
	switch topic {
	case topicLost:
		if rank, cause, ok := cut[int32](payload); ok && rank >= 0 && int(rank) < j.size {
			j.lose(int(rank), string(cause))
		}
	case topicAbort:
		if e := decodeAbort(payload); e != nil {
			j.abort(e)
		}
	case topicProbe:
		j.hooks.Probe(payload)
	case topicQuery:
		if q, err := Decode[query](payload); err == nil {
			j.answerQuery(from, q)
		}
	case topicFinalized:
		if answer, err := Decode[finalized](payload); err == nil {
			j.hearFinalized(from, answer)
		}
	default:
		j.barrier.hear(from, topic)
	}
}

type abortNotice struct{ Rank, Status int32 }

func encodeAbort(e *AbortError) []byte {
	return append(Encode(abortNotice{int32(e.Rank), int32(e.Status)}), e.Cause.Error()...)
}

// decodeAbort returns nil if the notice is too short.
func decodeAbort(notice []byte) *AbortError {
	head, cause, ok := cut[abortNotice](notice)
	if !ok {
		return nil
	}
	return &AbortError{Rank: int(head.Rank), Status: int(head.Status), Cause: errors.New(string(cause))}
}

func (h *channelHandler) Socket(from int, purpose oob.Purpose, fd int) {
	j := (*Job)(h)
	if err := j.sockets(from, transport.Lane(purpose-1), fd); err != nil && !errors.Is(err, ErrClosed) {
		_ = j.Unreachable(from, err)
	}
}

func (h *channelHandler) Ended(rank int, cause error) {
	j := (*Job)(h)
	if errors.Is(cause, oob.ErrDeparted) {
		j.barrier.hear(rank, topicFinished)
	} else if j.PeerErr(rank) == nil && !j.endsSoon() { // a connection that was still being made has no last words
		j.lose(rank, cause.Error())
	}
}

func (h *channelHandler) Parted(rank int) { (*Job)(h).Monitor(rank) }

func (h *channelHandler) Failed(err error) { (*Job)(h).Abort(1, err) }
