package engine

import (
	"time"

	"github.com/farside/farside/internal/engine/job"
)

// A recordRequest's reply is the record's length, and then a piece of it. The length is 0 while there is no such record.
type recordRequest struct {
	Step    recordStep
	Version version
	Offset  int64 // 0 takes a new snapshot
}

type recordStep uint8

const (
	probe recordStep = iota // only to see that the rank answers
	fetchPiece
	releaseRank
)

// A version says which record is meant. Each has its own snapshot, since a fetch that was given up may still be under way.
type version uint8

const (
	soFar version = iota
	final
)

const (
	lengthBytes = 8
	recordPiece = job.MaxPayload - lengthBytes
)

func (c *collector) serve(_ int, payload []byte) (job.Reply, error) {
	request, err := job.Decode[recordRequest](payload)
	if err != nil {
		return job.Reply{}, err
	}
	if request.Step == releaseRank {
		c.releases.Do(func() { close(c.released) })
	}
	if request.Step != fetchPiece || request.Version != soFar && !isClosed(c.ended) {
		return job.ReplyWith(int64(0)), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	snapshot := &c.snapshots[min(request.Version, final)]
	if request.Offset == 0 {
		*snapshot = c.observer.recorder.Encode()
	}
	length := int64(len(*snapshot))
	reply, from := job.ReplyWith(length), min(max(request.Offset, 0), length)
	reply.Payload = append(reply.Payload, (*snapshot)[from:min(from+recordPiece, length)]...)
	return reply, nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (c *collector) ask(rank int, request recordRequest) (length int64, piece []byte, err error) {
	reply, err := c.job.Call(rank, job.TopicTrace, job.Encode(request))
	if err != nil {
		return 0, nil, err
	}
	head := min(lengthBytes, len(reply.Payload))
	length, err = job.Decode[int64](reply.Payload[:head])
	return length, reply.Payload[head:], err
}

// fetch delivers a rank's record, or nil if that cannot be had.
func (c *collector) fetch(rank int, which version, turn chan struct{}, records chan<- []byte, over <-chan struct{}) {
	length, record, err := c.ask(rank, recordRequest{fetchPiece, which, 0})
	// The release from the barrier, or the news of the failure, may still be on its way to that rank.
	for pause := time.Millisecond; err == nil && length == 0 && !isClosed(over); pause = min(2*pause, probeEvery) {
		time.Sleep(pause)
		length, record, err = c.ask(rank, recordRequest{fetchPiece, which, 0})
	}
	if err == nil {
		turn <- struct{}{}
		defer func() { <-turn }()
	}
	for piece := record; err == nil && len(piece) > 0 && int64(len(record)) < length; record = append(record, piece...) {
		_, piece, err = c.ask(rank, recordRequest{fetchPiece, which, int64(len(record))})
	}
	if err != nil {
		record = nil
	} else if which == final {
		_, _, _ = c.ask(rank, recordRequest{Step: releaseRank}) // it may close before it has answered
	}
	select {
	case records <- record:
	case <-over:
	}
}
