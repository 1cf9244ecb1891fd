package pgas

import (
	"encoding/binary"
	"slices"

	"github.com/farside/farside/internal/codec"
)

// What a write does.
const (
	opMerge byte = iota
	opSet
	opDelete
)

// A request of a map starts with one of these, and the number of its keys in 32 bits.
const (
	requestWrite byte = iota // then each op, each key, and each value
	requestRead              // then each key. The answer has a byte for each that is 1 if it was found, and each value.

	requestHeader = 5
)

// maxBatch is the most keys in a request, or in a block of a saved map.
const maxBatch = 2048

// A batch holds writes, or the keys and answers of a read, column by column: a column of a pointer-free
// type is encoded with one copy.
type batch[K comparable, V any] struct {
	ops    []byte
	keys   []K
	values []V
}

func (b *batch[K, V]) resize(n int) {
	b.ops, b.keys, b.values = slices.Grow(b.ops[:0], n)[:n], slices.Grow(b.keys[:0], n)[:n], slices.Grow(b.values[:0], n)[:n]
}

func (b *batch[K, V]) add(op byte, k K, v V) {
	b.ops, b.keys, b.values = append(b.ops, op), append(b.keys, k), append(b.values, v)
}

// empty also lets go of what the entries point to.
func (m *Map[K, V]) empty(b *batch[K, V]) {
	if !m.flat {
		clear(b.keys)
		clear(b.values)
	}
	b.ops, b.keys, b.values = b.ops[:0], b.keys[:0], b.values[:0]
}

func appendRequest(b []byte, request byte, keys int) []byte {
	return binary.LittleEndian.AppendUint32(append(b, request), uint32(keys))
}

func parseRequest(b []byte) (request byte, keys int, rest []byte, err error) {
	if len(b) < requestHeader || binary.LittleEndian.Uint32(b[1:]) > maxBatch {
		return 0, 0, nil, codec.ErrDamaged
	}
	return b[0], int(binary.LittleEndian.Uint32(b[1:])), b[requestHeader:], nil
}

// appendEntries encodes the keys and values of a batch.
func (m *Map[K, V]) appendEntries(encoded []byte, b *batch[K, V]) ([]byte, error) {
	encoded, err := m.keys.AppendSlice(encoded, b.keys)
	if err != nil {
		return nil, err
	}
	return m.values.AppendSlice(encoded, b.values)
}

// decodeBytes fills dst, and returns the rest.
func decodeBytes(dst, encoded []byte) (rest []byte, err error) {
	if len(encoded) < len(dst) {
		return nil, codec.ErrDamaged
	}
	return encoded[copy(dst, encoded):], nil
}
