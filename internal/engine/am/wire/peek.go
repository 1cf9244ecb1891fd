package wire

import "encoding/binary"

// Peek returns where an encoded request aims, and its size with its payload.
// It checks nothing, so the results serve only as hints.
func Peek(b []byte) (key uint64, offset int64, size int) {
	first := binary.LittleEndian.Uint64(b[:HeaderSize])
	h := Header{Op: Op(first), Flags: Flags(first >> 8), Length: uint32(first >> 32)}
	return binary.LittleEndian.Uint64(b[8:]), int64(binary.LittleEndian.Uint64(b[16:])), HeaderSize + h.Payload()
}
