package ofi

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// A header starts every message. The counts wrap around. Each only rises, so one that arrives late does no harm.
type header struct {
	token    uint64 // the receiver's
	sequence uint32 // of the payload, if there is one
	received uint32 // how many payloads the sender has had, in an unbroken run
	consumed uint32 // and how many of those it is done with
	probe    bool   // the sender wants a header in return
}

const headerSize = 24

func (h *header) encode(b []byte) {
	binary.LittleEndian.PutUint64(b, h.token)
	binary.LittleEndian.PutUint32(b[8:], h.sequence)
	binary.LittleEndian.PutUint32(b[12:], h.received)
	binary.LittleEndian.PutUint32(b[16:], h.consumed)
	var flags uint32
	if h.probe {
		flags = 1
	}
	binary.LittleEndian.PutUint32(b[20:], flags)
}

func decodeHeader(message []byte) (h header, payload []byte, ok bool) {
	if len(message) < headerSize {
		return h, nil, false
	}
	return header{
		token:    binary.LittleEndian.Uint64(message),
		sequence: binary.LittleEndian.Uint32(message[8:]),
		received: binary.LittleEndian.Uint32(message[12:]),
		consumed: binary.LittleEndian.Uint32(message[16:]),
		probe:    binary.LittleEndian.Uint32(message[20:])&1 != 0,
	}, message[headerSize:], true
}

// after reports whether count a is later than b.
func after(a, b uint32) bool { return int32(a-b) > 0 }

// An offer is what each end of a new connection tells the other, out of band.
type offer struct {
	token    uint64
	agent    bool // the rank polls while its program computes
	provider string
	name     []byte
}

func (o offer) encode() []byte {
	b := append(binary.LittleEndian.AppendUint64(nil, o.token), 0)
	if o.agent {
		b[8] = 1
	}
	return append(append(append(b, o.provider...), 0), o.name...)
}

func decodeOffer(b []byte) (offer, error) {
	if len(b) > 9 && b[8] <= 1 {
		if provider, name, ok := bytes.Cut(b[9:], []byte{0}); ok && len(name) > 0 {
			return offer{binary.LittleEndian.Uint64(b), b[8] == 1, string(provider), name}, nil
		}
	}
	return offer{}, errors.New("its offer is malformed")
}
