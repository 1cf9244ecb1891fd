package coll_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func join(t testing.TB, lg launchtest.Group) *coll.Group {
	p, err := engine.Open(engine.Options{Group: lg})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	require.NoError(t, p.Start())
	g, err := coll.Join(p, p.NextID("test"), p.Ranks())
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return g
}

func data(member, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(member), byte(n)}).Read(b)
	return b
}

// mix is neither associative nor commutative, so any change in the order of a reduction shows.
var mix = coll.Reduction{Size: 8, Apply: func(acc, in []byte) {
	for i, x := range apply.Slice[uint64](in) {
		a := &apply.Slice[uint64](acc)[i]
		*a = bits.RotateLeft64(*a, 7)*3 + x
	}
}}

var sum = coll.Reduction{Size: 8, Apply: func(acc, in []byte) { apply.Reduce(apply.Sum, apply.Uint64, acc, in) }}

// modelReduce is the documented tree, written the obvious way.
func modelReduce(members, n int) []byte {
	var level [][]byte
	for member := range members {
		level = append(level, data(member, n))
	}
	for i := 0; bits.OnesCount(uint(len(level))) != 1; i++ {
		mix.Apply(level[i], level[i+1])
		level = slices.Delete(level, i+1, i+2)
	}
	for ; len(level) > 1; level = level[:len(level)/2] {
		for i := range len(level) / 2 {
			mix.Apply(level[2*i], level[2*i+1])
			level[i] = level[2*i]
		}
	}
	return level[0]
}

func checkEveryCollective(t testing.TB, g *coll.Group, n int) {
	me, members := g.Rank(), g.Size()
	same := func(want, got []byte, what string) {
		require.True(t, slices.Equal(want, got), "%s of %d bytes", what, n)
	}
	root, dst := n/8%members, make([]byte, n)
	require.NoError(t, g.Broadcast(dst, data(me, n), root))
	same(data(root, n), dst, "broadcast")

	require.NoError(t, g.Reduce(dst, data(me, n), mix))
	same(modelReduce(members, n), dst, "reduction")
	inPlace, err := g.Pool().Alloc(int64(n+1), 0) // where neighbours can read it
	require.NoError(t, err)
	inPlace = append(inPlace[:0], data(me, n)...)
	require.NoError(t, g.Reduce(inPlace, inPlace, mix))
	same(dst, inPlace, "reduction in place")

	var all, uneven, transposed []byte
	prefix := make([]byte, n)
	for member := range members {
		all = append(all, data(member, n)...)
		uneven = append(uneven, data(member, n*(member%3)/2)...)
		transposed = append(transposed, data(member, n/8*members)[n/8*me:][:n/8]...)
		if member < me {
			sum.Apply(prefix, data(member, n))
		}
	}
	require.NoError(t, g.Scan(dst, data(me, n), sum, true))
	same(prefix, dst, "exclusive scan")
	require.NoError(t, g.Scan(dst, data(me, n), sum, false))
	sum.Apply(prefix, data(me, n))
	same(prefix, dst, "inclusive scan")

	wide := make([]byte, n*members)
	require.NoError(t, g.Allgather(wide, data(me, n)))
	same(all, wide, "allgather")
	total, err := g.Collect(coll.Untyped, wide, data(me, n*(me%3)/2))
	require.NoError(t, err)
	same(uneven, wide[:total], "collect")
	blocks := data(me, n/8*members)
	require.NoError(t, g.AllToAll(coll.Untyped, blocks, blocks))
	same(transposed, blocks, "all-to-all")
}

func TestEveryAlgorithmAgreesWithTheModel(t *testing.T) {
	sizes := []int{0, 8, 160, 168, 2048, 2056, 40_008}
	if !testing.Short() && !sys.RaceEnabled {
		sizes = append(sizes, 300_016)
	}
	body := func(t testing.TB, lg launchtest.Group) {
		g := join(t, lg)
		unstaged, err := g.Derive(coll.CreateWindow, nil, nil, nil)
		require.NoError(t, err)
		defer unstaged.Close()
		for _, n := range sizes {
			checkEveryCollective(t, g, n)
		}
		checkEveryCollective(t, unstaged, 8)
		checkEveryCollective(t, unstaged, 1000)
	}
	for _, members := range []int{1, 2, 3, 7} {
		t.Run(fmt.Sprint(members), func(t *testing.T) { paths.Each(t, members, body) })
	}
	t.Run("round-robin", func(t *testing.T) { launchtest.InProcess(t, 7, body, launchtest.Placement(0, 1, 2, 0, 1, 0, 0)) })
}

func TestMoreMembersThanOneAreaHolds(t *testing.T) {
	launchtest.InProcess(t, 70, func(t testing.TB, lg launchtest.Group) {
		g := join(t, lg)
		dst := make([]byte, 8)
		require.NoError(t, g.Reduce(dst, data(g.Rank(), 8), mix))
		assert.Equal(t, modelReduce(g.Size(), 8), dst)
	}, launchtest.Set("heap.max", "8M"))
}

type codedError struct{ error }

func (codedError) Code() uint16    { return 34 }
func (e codedError) Unwrap() error { return e.error }

func TestDisagreementsAndErrorsReachEveryMember(t *testing.T) {
	paths.Each(t, 5, func(t testing.TB, lg launchtest.Group) {
		g := join(t, lg)
		odd, short, long := g.Rank() == 3, make([]byte, 8), make([]byte, 1<<16)
		pick := func(usual, exception func() error) error {
			if odd {
				return exception()
			}
			return usual()
		}
		err := pick(func() error { return g.Barrier(coll.Barrier) }, func() error { return g.Broadcast(long, long, 1) })
		assert.ErrorIs(t, err, coll.ErrMismatch)
		assert.ErrorContains(t, err, "rank 0 is in a barrier, and rank 3 in a broadcast of 65536 bytes from root 1")
		err = pick(func() error { return g.Reduce(short, short, sum) }, func() error { return g.Reduce(long, long, sum) })
		assert.ErrorIs(t, err, coll.ErrMismatch)
		err = pick(func() error { return g.Broadcast(short, short, 0) }, func() error { return g.Broadcast(short, short, 3) })
		assert.ErrorIs(t, err, coll.ErrMismatch)

		for bit := range 64 { // an area packs short signatures into a word
			agree := func(value uint64) func() error { return func() error { return g.Agree(coll.Alloc, value, nil) } }
			assert.NoError(t, agree(1<<bit)())
			assert.ErrorIs(t, pick(agree(1<<bit), agree(0)), coll.ErrMismatch)
			assert.ErrorIs(t, pick(agree(1<<63|1), agree(1<<63|1^1<<bit)), coll.ErrMismatch)
		}

		err = pick(func() error { return g.Agree(coll.Alloc, 1, nil) }, func() error {
			return g.Agree(coll.Alloc, 2, codedError{fmt.Errorf("too much: %w", engine.ErrNoMemory)})
		})
		assert.EqualError(t, err, "rank 3: too much: out of memory")
		assert.ErrorIs(t, err, engine.ErrNoMemory)
		coded, ok := errors.AsType[coll.Coded](err)
		assert.True(t, ok && coded.Code() == 34)

		err = pick(func() error { return g.Allgather(long, short) }, func() error { return g.Allgather(short, short) })
		assert.ErrorIs(t, err, coll.ErrArgument)
		checkEveryCollective(t, g, 8)
	})
}

func TestBuffersMayBeOnTheStack(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, lg launchtest.Group) {
		g := join(t, lg)
		var vector [40 << 10]byte
		vector[8] = byte(1 + g.Rank())
		require.NoError(t, g.Reduce(vector[:], vector[:], sum))
		assert.True(t, sys.OnStack(vector[:]), "the buffer escaped")
		assert.EqualValues(t, 3, binary.LittleEndian.Uint64(vector[8:]))
	})
}

func TestShortCollectivesTakeLogarithmicSteps(t *testing.T) {
	members, steps := 256, 8
	if testing.Short() || sys.RaceEnabled {
		members, steps = 32, 5
	}
	launchtest.InProcess(t, members, func(t testing.TB, lg launchtest.Group) {
		g := join(t, lg)
		require.NoError(t, g.Barrier(coll.Barrier))
		assert.EqualValues(t, steps, g.Pool().MessagesSent(), "barrier")
		count := []uint64{1}
		require.NoError(t, g.Reduce(apply.Bytes(count), apply.Bytes(count), sum))
		assert.EqualValues(t, 2*steps, g.Pool().MessagesSent(), "reduction")
		assert.EqualValues(t, members, count[0])
	}, launchtest.Set("shm.direct", "false"), launchtest.Set("shm.queue", "16K"), launchtest.Set("heap.max", "4M"))
}
