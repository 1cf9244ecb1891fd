package job

import (
	"encoding/binary"
	"fmt"
)

// Encode returns the bytes of a control message, whose type has a fixed size and only exported fields.
func Encode[T comparable](m T) []byte {
	b, err := binary.Append(nil, binary.LittleEndian, m)
	if err != nil {
		panic(err) // a fault of the type, whatever its value
	}
	return b
}

// cut decodes the message at the front of b.
func cut[T comparable](b []byte) (m T, rest []byte, ok bool) {
	n, err := binary.Decode(b, binary.LittleEndian, &m)
	return m, b[n:], err == nil
}

// Decode undoes Encode.
func Decode[T comparable](b []byte) (T, error) {
	m, rest, ok := cut[T](b)
	if !ok || len(rest) > 0 {
		return m, fmt.Errorf("a malformed control message of %d bytes", len(b))
	}
	return m, nil
}

// ReplyWith returns a reply that holds a message and no descriptor.
func ReplyWith[T comparable](m T) Reply { return Reply{Payload: Encode(m), FD: -1} }
