package wire

import (
	"encoding/binary"
	"fmt"
)

// Status is how a request went.
type Status uint8

// The statuses.
const (
	Done Status = iota + 1
	// Denied answers a request whose memory or handler does not exist.
	Denied
	// Refused is sent unasked when such a request fetches nothing. It answers no request,
	// and its Length is the origin's part of the key.
	Refused
	// Crowded is sent unasked by a target that is short of sockets, to ask for a Disconnect.
	Crowded
)

// Reply starts every reply. Length bytes of data follow one that is Done.
type Reply struct {
	Status Status
	Length uint32
}

// Append encodes the reply.
func (r Reply) Append(b []byte) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(r.Status)|uint64(r.Length)<<32)
}

// DecodeReply reads a reply and checks it.
func DecodeReply(b []byte) (Reply, error) {
	word := binary.LittleEndian.Uint64(b)
	if status := uint32(word); status < uint32(Done) || status > uint32(Crowded) {
		return Reply{}, fmt.Errorf("%w: reply with status %d", ErrProtocol, status)
	}
	return Reply{Status: Status(word), Length: uint32(word >> 32)}, nil
}
