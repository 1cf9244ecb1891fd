package ofi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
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

// The first byte of a request out of band.
const (
	kindOffer = iota + 1
	kindInquiry
)

// An offer is what each end of a new connection tells the other, out of band.
type offer struct {
	token    uint64
	agent    bool // the rank polls while its program computes
	provider string
	name     []byte
}

func (o offer) encode() []byte {
	b := appendBool(binary.LittleEndian.AppendUint64([]byte{kindOffer}, o.token), o.agent)
	return append(append(append(b, o.provider...), 0), o.name...)
}

func decodeOffer(b []byte) (offer, error) {
	if len(b) > 10 && b[0] == kindOffer && b[9] <= 1 {
		if provider, name, ok := bytes.Cut(b[10:], []byte{0}); ok && len(name) > 0 {
			return offer{binary.LittleEndian.Uint64(b[1:]), b[9] == 1, string(provider), name}, nil
		}
	}
	return offer{}, errors.New("its offer is malformed")
}

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// An inquiry asks the peer what became of a connection's requests: see recovery.
type inquiry struct {
	token    uint64 // the receiver's
	received uint32
	keys     []uint64
}

const inquirySize = 13 // without the keys

func isInquiry(b []byte) bool { return len(b) > 0 && b[0] == kindInquiry }

func (q inquiry) encode() []byte {
	b := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64([]byte{kindInquiry}, q.token), q.received)
	for _, key := range q.keys {
		b = binary.LittleEndian.AppendUint64(b, key)
	}
	return b
}

func decodeInquiry(b []byte) (inquiry, error) {
	if !isInquiry(b) || len(b) < inquirySize || (len(b)-inquirySize)%8 != 0 {
		return inquiry{}, errors.New("the inquiry is malformed")
	}
	q := inquiry{token: binary.LittleEndian.Uint64(b[1:]), received: binary.LittleEndian.Uint32(b[9:])}
	for key := range slices.Chunk(b[inquirySize:], 8) {
		q.keys = append(q.keys, binary.LittleEndian.Uint64(key))
	}
	return q, nil
}

// A finding is the reply to an inquiry.
type finding struct {
	received uint32
	revoked  []bool // for each of its keys
}

func (f finding) encode() []byte {
	b := binary.LittleEndian.AppendUint32(nil, f.received)
	for _, revoked := range f.revoked {
		b = appendBool(b, revoked)
	}
	return b
}

func decodeFinding(b []byte, keys int) (finding, error) {
	if len(b) != 4+keys || keys > 0 && slices.Max(b[4:]) > 1 {
		return finding{}, errors.New("its reply to an inquiry is malformed")
	}
	f := finding{received: binary.LittleEndian.Uint32(b)}
	for _, revoked := range b[4:] {
		f.revoked = append(f.revoked, revoked == 1)
	}
	return f, nil
}
