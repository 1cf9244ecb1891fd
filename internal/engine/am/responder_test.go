package am

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/transport"
)

// script is a connection that delivers given bytes in pieces of one size, and keeps what is sent,
// of which it takes as much at a time.
type script struct {
	incoming, sent []byte
	piece          int
}

func (s *script) Send(head, body []byte) (int, error) {
	n := min(s.piece, len(head)+len(body))
	first := min(n, len(head))
	s.sent = append(append(s.sent, head[:first]...), body[:n-first]...)
	return n, nil
}
func (s *script) Peek() ([]byte, error)   { return s.incoming[:min(s.piece, len(s.incoming))], nil }
func (s *script) Consume(n int)           { s.incoming = s.incoming[n:] }
func (s *script) Watch(transport.Handler) {}
func (s *script) Close()                  {}

const (
	fuzzKey   = 7
	fuzzGuard = 64
	fuzzSize  = 8192
)

// layerWithOneRegion returns the region between guard bytes.
func layerWithOneRegion() (l *Layer, mem []byte) {
	mem = apply.Bytes(make([]uint64, (fuzzSize+2*fuzzGuard)/8))
	regions := map[uint64]*memory.Region{fuzzKey: memory.NewRegion(fuzzKey, mem[fuzzGuard:][:fuzzSize])}
	return &Layer{
		loop: new(progress.Loop), control: new(direct.Control), guard: apply.Guard{Table: new(apply.Stripes), Holder: 1},
		find:     func(key uint64) *memory.Region { return regions[key] },
		handlers: map[uint64]Handler{fuzzKey: func(_ int, request []byte) []byte { return request }},
	}, mem
}

// execute runs a stream of requests against that region.
func execute(t *testing.T, stream []byte, piece int) (mem, replies []byte, failed bool) {
	l, mem := layerWithOneRegion()
	conn := &script{incoming: stream, piece: piece}
	in := &responder{layer: l, conn: conn}
	for more := true; more && !failed; more = len(conn.incoming) > 0 || !in.out.empty() {
		failed = in.serve() != nil
	}
	require.Equal(t, make([]byte, 2*fuzzGuard), slices.Concat(mem[:fuzzGuard], mem[fuzzGuard+fuzzSize:]))
	require.LessOrEqual(t, cap(in.gathered)+cap(in.out.batch), 1<<20)
	return mem, conn.sent, failed
}

func sampleRequests() (all [][]byte) {
	const fetch = wire.Answer | wire.Fetch
	sum, float := uint8(apply.Sum), uint8(apply.Float64)
	data := bytes.Repeat([]byte{1, 2, 3, 4}, 8)
	layout := wire.AppendRuns(nil, []apply.Run{{Offset: 64, Len: 8, Stride: -16, Count: 4}})
	add := func(h wire.Header, payload ...[]byte) {
		h.Key = fuzzKey
		if h.Length == 0 {
			h.Length = uint32(len(slices.Concat(payload...)))
		}
		all = append(all, append(h.Append(nil), slices.Concat(payload...)...))
	}
	add(wire.Header{Op: wire.Put, Offset: 3}, data)
	add(wire.Header{Op: wire.Put, Flags: wire.Answer, Offset: fuzzSize - 8}, data)
	add(wire.Header{Op: wire.Get, Flags: fetch, Length: 5000})
	add(wire.Header{Op: wire.Atomic, Flags: fetch, Code: uint8(apply.AtomicCompareSwap), Type: 4}, data[:16])
	add(wire.Header{Op: wire.Accumulate, Code: sum, Type: float, Offset: 5}, data)
	add(wire.Header{Op: wire.Accumulate, Flags: fetch | wire.Strided, Code: sum, Type: float}, layout, data)
	add(wire.Header{Op: wire.Get, Flags: fetch | wire.Strided}, layout)
	add(wire.Header{Op: wire.CompareSwap, Flags: fetch}, data[:4])
	add(wire.Header{Op: wire.Put, Offset: 16}, data[:8])
	add(wire.Header{Op: wire.Put, Flags: wire.Strided}, layout, data)
	add(wire.Header{Op: wire.Atomic, Code: uint8(apply.AtomicAdd), Type: 8}, data[:8])
	add(wire.Header{Op: wire.Accumulate, Flags: fetch, Code: sum, Type: float}, data)
	add(wire.Header{Op: wire.Message}, data)
	add(wire.Header{Op: wire.Call, Flags: fetch}, data[:3])
	add(wire.Header{Op: wire.Flush, Flags: wire.Answer})
	return all
}

// Whatever arrives, the responder stays inside the region and in bounded memory, and how the bytes
// were cut up makes no difference.
func FuzzRequests(f *testing.F) {
	samples := sampleRequests()
	for _, sample := range samples {
		f.Add(sample, uint8(0))
	}
	f.Add(slices.Concat(samples...), uint8(6))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		mem, replies, failed := execute(t, stream, math.MaxInt)
		cutMemory, cutReplies, cutFailed := execute(t, stream, 1+int(piece))
		require.Equal(t, failed, cutFailed)
		require.Equal(t, mem, cutMemory)
		require.True(t, failed || bytes.Equal(replies, cutReplies))
	})
}

func TestSampleRequestsAreValid(t *testing.T) {
	_, replies, failed := execute(t, slices.Concat(sampleRequests()...), 1)
	require.False(t, failed)
	require.Len(t, replies, 10*wire.ReplySize+5000+4+3*32+2+3)
}

func TestAnOversizedFrameIsDropped(t *testing.T) {
	header := wire.Header{Op: wire.Message, Length: wire.MaxData + 1}
	_, _, failed := execute(t, header.Append(nil), 24)
	require.True(t, failed)
}

// Whatever a target answers, an origin writes only the buffers that it offered.
func FuzzReplies(f *testing.F) {
	done := wire.Reply{Status: wire.Done, Length: 8}.Append(nil)
	f.Add(slices.Concat(done, done, wire.Reply{Status: wire.Refused}.Append(nil), wire.Reply{Status: wire.Denied}.Append(nil)), uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		buffer := make([]byte, 16)
		var result []byte
		e := &Endpoint{conn: &script{incoming: stream, piece: 1 + int(piece)}}
		e.expectFor(nil).dst = buffer[:8]
		e.expectFor(nil).result = &result
		_ = e.receive()
		require.Equal(t, make([]byte, 8), buffer[8:])
		require.LessOrEqual(t, len(result), wire.MaxData)
		require.LessOrEqual(t, e.answered.Load(), e.asked)
	})
}

func TestAWordIsNeverStoredInPieces(t *testing.T) {
	header := wire.Header{Op: wire.Put, Length: 8, Key: fuzzKey}
	mem, _, _ := execute(t, append(header.Append(nil), 1, 2, 3, 4), 1)
	require.Equal(t, make([]byte, len(mem)), mem)
}
