package oob

import (
	"encoding/binary"
	"errors"
)

// Topic tells the handler what a notice or request is about. Zero is a request that only
// asks for a sign of life.
type Topic uint8

const ping Topic = 0

type kind uint8

const (
	none kind = iota // is never sent
	notice
	request
	reply
	refusal // a reply whose payload is an error's text
	heartbeat
	heartbeatEcho
	goodbye
	partingNow // see parting
	parted
)

// A message travels as its kind, its topic, a 16-bit length and its payload.
type message struct {
	kind    kind
	topic   Topic
	payload []byte
}

const (
	headerSize = 4
	// MaxPayload bounds a notice, request or reply. Longer ones are cut.
	MaxPayload = 4096
)

func (m message) encode() []byte {
	payload := m.payload[:min(len(m.payload), MaxPayload)]
	header := append(make([]byte, 0, headerSize+len(payload)), byte(m.kind), byte(m.topic))
	return append(binary.LittleEndian.AppendUint16(header, uint16(len(payload))), payload...)
}

// decodeHeader returns a message whose payload is still to be read.
func decodeHeader(header [headerSize]byte) message {
	return message{kind(header[0]), Topic(header[1]), make([]byte, binary.LittleEndian.Uint16(header[2:]))}
}

// Reply is the answer to a request.
type Reply struct {
	Payload []byte
	FD      int // a descriptor that goes with it on one host, or -1
}

// ErrDeparted is the end of a connection whose rank has closed cleanly.
var ErrDeparted = errors.New("it has closed")

// A RefusalError is an error that the other rank's handler returned.
type RefusalError string

func (e RefusalError) Error() string { return string(e) }
