package convey

import "encoding/binary"

// maxBatch bounds a batch of messages of any length, so that it stays in the cache.
const maxBatch = 512

// A splitter finds the messages of any length in the bytes that arrive from each origin.
type splitter struct {
	handle  func(from int, batch [][]byte) error
	batch   [][]byte
	partial map[int]*partialMessage // by origin
}

// A partialMessage is one whose rest is in later records. A second hop may cut it anywhere.
type partialMessage struct {
	prefix []byte // nil once the length is known
	length uint64
	body   []byte
}

func (s *splitter) deliver(from int, data []byte) error {
	if m := s.partial[from]; m != nil {
		var whole bool
		if data, whole = m.fill(data); !whole {
			return nil
		}
		delete(s.partial, from)
		s.batch = append(s.batch, m.body)
	}
	for len(data) > 0 {
		length, n := binary.Uvarint(data)
		if n < 0 {
			return errDamaged
		}
		if n == 0 || length > uint64(len(data)-n) {
			m := &partialMessage{prefix: []byte{}}
			m.fill(data)
			s.partial[from] = m
			break
		}
		end := n + int(length)
		s.batch, data = append(s.batch, data[n:end:end]), data[end:]
		if len(s.batch) >= maxBatch {
			if err := s.flush(from); err != nil {
				return err
			}
		}
	}
	return s.flush(from)
}

func (s *splitter) flush(from int) error {
	batch := s.batch
	if len(batch) == 0 {
		return nil
	}
	s.batch = batch[:0]
	defer clear(batch[:1]) // only the first can be a long message, which should not be kept
	return s.handle(from, batch)
}

// fill takes what belongs to the message from the start of data.
func (m *partialMessage) fill(data []byte) (rest []byte, whole bool) {
	for m.prefix != nil {
		if len(data) == 0 {
			return nil, false
		}
		m.prefix, data = append(m.prefix, data[0]), data[1:]
		if length, n := binary.Uvarint(m.prefix); n > 0 {
			m.prefix, m.length = nil, length
			m.body = make([]byte, 0, min(length, maxBuffer))
		}
	}
	n := min(m.length-uint64(len(m.body)), uint64(len(data)))
	m.body = append(m.body, data[:n]...)
	return data[n:], uint64(len(m.body)) == m.length
}
