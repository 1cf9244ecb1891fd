package engine

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/transport"
)

// countingRegistrar refuses what is larger than limit.
type countingRegistrar struct{ limit, count int }

type numberedKey uint32

func (k numberedKey) Key() uint32 { return uint32(k) }
func (numberedKey) Revoke() error { return nil }

func (c *countingRegistrar) Register(mem []byte) (transport.Registration, error) {
	if len(mem) > c.limit {
		return nil, errors.New("too large")
	}
	c.count++
	return numberedKey(c.count - 1), nil
}

func heapToRegister(size, limit int) (*Region, *countingRegistrar) {
	registrar := &countingRegistrar{limit: limit}
	state := &rdmaState{registrar: registrar}
	state.warned.Store(true)
	return &Region{pool: &Pool{rdma: state}, key: mainSegment + 1, mem: make([]byte, size)}, registrar
}

func TestSmallBlocksShareFewExtents(t *testing.T) {
	heap, registrar := heapToRegister(64<<20, 64<<20)
	const used = 32 << 20
	for at := int64(0); at < used; at += 1 << 10 {
		require.NoError(t, heap.open(at, at+1<<10))
	}
	require.Less(t, registrar.count, 50)
	require.LessOrEqual(t, heap.keys.extents[registrar.count-1].Hi, int64(used+used/8+extentUnit))
}

func TestOriginsNeverLoseAKeyOrLearnAWrongOne(t *testing.T) {
	const size = 16 << 20
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		heap, _ := heapToRegister(size, 512<<10)
		var replies []remoteKeys
		var known *remoteKeys
		for range 60 {
			lo := random.Int64N(size - 1<<20)
			hi := lo + 1 + random.Int64N(1<<(10+random.IntN(11)))
			require.NoError(t, heap.open(lo, hi))
			reply, ok := decodeExtents(apply.Bytes(heap.extentsAround(lo)))
			require.True(t, ok)
			i, found := slices.BinarySearchFunc(reply, lo, extent.compare)
			require.True(t, found)
			require.True(t, reply[i].Key != 0 || hi-lo > 256<<10, "a small block has no key")

			replies = append(replies, reply)
			known = learn(t, known, replies[random.IntN(len(replies))]) // any, however old
			for _, x := range *known {
				require.True(t, x.Key == 0 || slices.Contains(heap.keys.extents, x))
			}
		}
	}
}

// learn merges news into what is known, which must stay in order and keep its keys.
func learn(t *testing.T, before *remoteKeys, news remoteKeys) *remoteKeys {
	known := before.with(news)
	for i, x := range *known {
		require.True(t, i == 0 || (*known)[i-1].Hi <= x.Lo, "extents overlap")
	}
	for i := 0; before != nil && i < len(*before); i++ {
		require.True(t, (*before)[i].Key == 0 || slices.Contains(*known, (*before)[i]), "a key was lost")
	}
	return known
}

func FuzzExtents(f *testing.F) {
	f.Add(apply.Bytes([]extent{{Hi: 9, Key: 1}, {Lo: 9, Hi: 50}}), apply.Bytes([]extent{{Hi: 20}, {Lo: 20, Hi: 30, Key: 2}}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var known *remoteKeys
		for _, reply := range [][]byte{first, second, first} {
			if news, ok := decodeExtents(reply); ok {
				known = learn(t, known, news)
			}
		}
	})
}
