package convey

import (
	"encoding/binary"
	"errors"
	"sync"
)

// A frame is one buffer's worth: a header, and then records, each a header and a padded payload.
// Both headers are a label and a length, of 32 bits each. A frame's label is its exchange's number.
// A record's is a PE: the destination on a first hop, and the origin on a last.
const (
	headerSize   = 8
	labelOffset  = 4              // in a header, after the length
	payloadStart = 2 * headerSize // of a frame's first record
)

var errDamaged = errors.New("a damaged buffer arrived")

func padded(n int) int { return (n + headerSize - 1) &^ (headerSize - 1) }

func putHeader(b []byte, label uint32, length int) {
	binary.LittleEndian.PutUint64(b, uint64(label)<<32|uint64(length))
}

// cut splits the frame or record at the start of b from what follows it.
// The length of b is a multiple of headerSize.
func cut(b []byte) (label uint32, body, rest []byte, ok bool) {
	if len(b) < headerSize {
		return 0, nil, nil, false
	}
	header := binary.LittleEndian.Uint64(b)
	n, b := int(uint32(header)), b[headerSize:]
	if padded(n) > len(b) {
		return 0, nil, nil, false
	}
	return uint32(header >> 32), b[:n:n], b[padded(n):], true
}

// A framePool keeps a few empty frames for reuse. Any goroutine may use it.
type framePool struct {
	frameSize int
	free      chan []byte
}

func (s *framePool) take() []byte {
	select {
	case frame := <-s.free:
		return frame[:headerSize]
	default:
		return make([]byte, headerSize, s.frameSize)
	}
}

func (s *framePool) give(frame []byte) {
	select {
	case s.free <- frame:
	default:
	}
}

// A lane is where one goroutine fills frames for one outLink.
type lane struct {
	outLink   *outLink
	framePool *framePool
	frame     []byte   // being filled, or nil. It has an open record.
	record    int      // where that record starts
	label     int      // and its label
	full      [][]byte // frames that are to be posted together

	// What the timer in idle.go needs. The filling goroutine writes count or published, without the lock.
	count     *uint64 // of the messages in frame, if a Sender writes them there by itself
	published uint64
	mu        sync.Mutex // guards the fields below, and changes to full. It comes before outLink.mu.
	whole     []byte     // frame, up to its capacity
	taken     mark       // what comes before it has been posted
	seen      mark       // at the last tick
	ticket    uint64     // of the timer's last post
}

// extend lengthens the open record by n bytes and returns them, if it has the label and the room.
func (l *lane) extend(label, n int) []byte {
	end := len(l.frame)
	if label != l.label || n > cap(l.frame)-end {
		return nil
	}
	l.frame = l.frame[:end+n]
	return l.frame[end:]
}

// write adds data under a label. Where it spans frames, it is cut at a multiple of unit.
func (l *lane) write(label int, data []byte, unit int) {
	for len(data) > 0 {
		if label != l.label || unit > cap(l.frame)-len(l.frame) {
			l.openRecord(label, unit)
		}
		n := len(data)
		if room := cap(l.frame) - len(l.frame); n > room {
			n = room - room%unit
		}
		l.frame, data = append(l.frame, data[:n]...), data[n:]
	}
}

// openRecord starts a record that has room for at least n bytes.
func (l *lane) openRecord(label, n int) {
	if padded(len(l.frame))+headerSize+n > cap(l.frame) {
		l.seal()
		l.frame = l.framePool.take()
		l.mu.Lock()
		l.whole = l.frame[:cap(l.frame)]
		l.mu.Unlock()
	} else {
		l.closeRecord()
	}
	l.record, l.label = len(l.frame), label
	l.frame = l.frame[:l.record+headerSize]
	binary.LittleEndian.PutUint32(l.frame[l.record+labelOffset:], uint32(label))
}

func (l *lane) closeRecord() {
	binary.LittleEndian.PutUint32(l.frame[l.record:], uint32(len(l.frame)-l.record-headerSize))
	l.frame = l.frame[:padded(len(l.frame))]
}

// seal counts the frame that is being filled, if any, as full.
func (l *lane) seal() {
	if l.frame == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taken.end == 0 {
		l.closeRecord()
		l.full = append(l.full, l.frame)
	} else {
		l.full = append(l.full, l.take(mark{l.record, len(l.frame)}).full...)
		l.framePool.give(l.frame)
	}
	l.frame, l.whole, l.published, l.taken, l.seen = nil, nil, 0, mark{}, mark{}
}
