package calls

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync"
)

// MaxBody bounds the argument or result that a frame can carry.
const MaxBody = math.MaxInt32

type kind uint8

const (
	frameSend        kind = iota + 1 // a request that wants no answer
	frameCall                        // a request that does
	frameCancellable                 // a frameCall that a frameCancel may follow
	frameResult
	frameError
	frameCancel
	frameCredit // id is how much of the flow has been handled
	framePause  // a frameCredit that also holds back the flow's producers, until the next frameCredit
	frameProbe  // see deadlock.go
)

// A header starts a frame. It is never cut, but the body may go on in the next messages.
// With an 8-byte body and the engine's own headers, a frame fills one cache line of a shared-memory queue.
type header struct {
	kind   kind
	from   int // the sender's PE in the function's team
	length int // of the body
	fn     uint64
	id     uint64 // of the call, among its origin's
}

const headerSize = 24

func (h *header) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(h.kind)|uint64(h.from)<<8|uint64(h.length)<<33)
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, h.fn), h.id)
}

// maxPEs is what a header has room for.
const maxPEs = 1 << 25

func parseHeader(b []byte) header {
	first := binary.LittleEndian.Uint64(b)
	return header{
		kind: kind(first), from: int(first >> 8 % maxPEs), length: int(first >> 33),
		fn: binary.LittleEndian.Uint64(b[8:]), id: binary.LittleEndian.Uint64(b[16:]),
	}
}

// A body holds a frame's bytes after their message is gone. It allocates nothing in a steady state.
type body struct {
	length int
	short  [32]byte
	long   *[]byte
}

// buffers[i] holds slices of 1<<i bytes.
var buffers [18]sync.Pool

func (b *body) resize(length int) {
	if b.length = length; length <= len(b.short) {
		return
	}
	if class := bits.Len(uint(length - 1)); class < len(buffers) {
		if b.long, _ = buffers[class].Get().(*[]byte); b.long != nil {
			return
		}
		length = 1 << class
	}
	b.long = new(make([]byte, length))
}

func (b *body) bytes() []byte {
	if b.long == nil {
		return b.short[:b.length]
	}
	return (*b.long)[:b.length]
}

func (b *body) release() {
	if b.long != nil {
		if class := bits.Len(uint(b.length - 1)); class < len(buffers) {
			buffers[class].Put(b.long)
		}
	}
	b.long, b.length = nil, 0
}
