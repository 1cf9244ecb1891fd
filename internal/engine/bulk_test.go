package engine_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
)

// TCP sends this much from where it lies, and reads it until the other end has it.
func TestABulkBufferIsFreeWhenTheCallSaysSo(t *testing.T) {
	const size = 600 << 10
	eachMemory(t, 2, size, func(j *job) {
		buffer, to := make([]byte, size), j.next()
		for round, put := range []func(){
			func() { j.must(j.h.Put(to, 0, buffer)) },
			func() { j.must(j.h.StartPut(to, 0, buffer, nil)); j.must(j.h.FlushLocal(to.Rank)) },
			func() {
				var r engine.Request
				j.must(j.h.StartPut(to, 0, buffer, &r))
				j.must(j.Await(&r))
			},
		} {
			want := pattern(round, size)
			copy(buffer, want)
			put()
			clear(buffer[size-64:])
			j.must(j.h.Fence(to.Rank))
			j.must(j.h.Get(to, 0, buffer))
			assert.True(j, bytes.Equal(want, buffer), "way %d", round)

			// Nor does a later put show in an earlier get.
			j.must(j.h.StartGet(to, 0, buffer, nil))
			j.must(j.h.Fence(to.Rank))
			j.must(j.h.Put(to, size-64, make([]byte, 64)))
			j.must(j.h.Flush(to.Rank))
			assert.True(j, bytes.Equal(want, buffer), "way %d", round)
		}
		j.barrier()
	})
}

// Over TCP, the target lends these pages to its socket.
func TestALongGetFromTheSymmetricHeap(t *testing.T) {
	const size = 3<<20 + 5
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 8)
		block, err := j.HeapAlloc(size, 0)
		j.must(err)
		copy(block, pattern(j.me, size))
		j.barrier()
		got := make([]byte, size)
		j.must(j.h.Get(j.Heap().Remote(1-j.me), int64(sys.Address(block)-j.Heap().Base()), got))
		assert.True(t, bytes.Equal(pattern(1-j.me, size), got))
		j.barrier()
		j.must(j.Close())
	})
}

// A get that overlaps the closing of its region fails, or else has what the region held.
func TestNothingIsReadFromAClosedRegion(t *testing.T) {
	const size = 8 << 20
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, size)
		got := make([]byte, size)
		copy(j.mem, pattern(0, size))
		j.barrier()
		if j.me == 0 {
			j.must(j.h.Send(1, 99, nil, nil))
			if err := j.h.Get(j.next(), 0, got); err != nil {
				assert.ErrorIs(t, err, engine.ErrRange)
			} else {
				assert.True(t, bytes.Equal(pattern(0, size), got))
			}
		} else {
			_, err := j.Receive(&engine.Wait{}, 0, 99)
			j.must(err)
			for range 100 {
				j.Poll()
			}
			j.region.Close()
			clear(j.mem)
		}
		j.barrier()
		j.must(j.Close())
	}, launchtest.Set("transports", "tcp"))
}

// On one host, a target that is waiting copies half of each piece.
func TestLongTransfersToAWaitingTarget(t *testing.T) {
	const size = 5<<20 + 13
	eachMemory(t, 2, size+2, func(j *job) {
		for round := 0; round < 3 && j.me == 0; round++ {
			want, got := pattern(round, size), make([]byte, size+2)
			j.must(j.h.Put(j.next(), 1, want))
			j.must(j.h.Flush(1))
			j.must(j.h.Get(j.next(), 0, got))
			assert.True(j, bytes.Equal(slices.Concat([]byte{0}, want, []byte{0}), got))
		}
		j.barrier()
		assert.True(j, j.me == 0 || bytes.Equal(pattern(2, size), j.mem[1:][:size]))
	})
}
