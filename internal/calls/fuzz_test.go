package calls

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

// FuzzFrames gives a function any frame, in two messages. With no handler, a request stays in its queue.
func FuzzFrames(f *testing.F) {
	world, err := shmem.Init()
	require.NoError(f, err)
	fn, err := Open(world, Config{Name: "fuzzed", Serial: true}, nil)
	require.NoError(f, err)
	defer func() { require.NoError(f, world.Close()) }()
	for k := range frameProbe + 2 {
		f.Add(uint8(k), uint8(0), uint64(1), make([]byte, 40), uint8(7))
	}
	f.Fuzz(func(t *testing.T, k, from uint8, id uint64, body []byte, cut uint8) {
		h := header{kind: kind(k), from: int(from), length: len(body), fn: fn.id, id: id}
		frame, at := append(h.append(nil), body...), headerSize+min(int(cut), len(body))
		require.Equal(t, h, parseHeader(frame))
		p := &peer{node: fn.node}
		fn.node.mu.Lock()
		defer fn.node.mu.Unlock()
		require.False(t, p.receive(frame[:1+int(cut)%(headerSize-1)]), "a header is never cut")
		ok := p.receive(frame[:at]) && p.receive(frame[at:])
		if request := from == 0 && frameSend <= h.kind && h.kind <= frameCancellable; request {
			require.True(t, ok)
			r := fn.queue.Pop()
			require.Equal(t, string(body), string(r.arg.bytes()))
			fn.arrived.Dec()
		}
		require.Zero(t, fn.queue.Len())
	})
}

func FuzzTally(f *testing.F) {
	f.Add(tally{made: 3, finished: 2, stop: true, failure: shmem.ErrBusy}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if got, err := parseTally(b); err == nil {
			require.Equal(t, b[:tallySize-1], got.encode()[:tallySize-1])
		}
	})
}
