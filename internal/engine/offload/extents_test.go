package offload

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/transport"
)

// countingRegistrar refuses what is larger than limit.
type countingRegistrar struct{ limit, count int }

type numberedKey uint64

func (k numberedKey) Key() uint64 { return uint64(k) }
func (numberedKey) Revoke() error { return nil }

func (c *countingRegistrar) Register(mem []byte) (transport.Registration, error) {
	if len(mem) > c.limit {
		return nil, errors.New("too large")
	}
	c.count++
	return numberedKey(c.count - 1), nil
}

func heapToRegister(size, limit int) (*memory.Region, *registry, *countingRegistrar) {
	registrar := &countingRegistrar{limit: limit}
	return memory.NewRegion(memory.HeapKey, make([]byte, size)), &registry{registrar: registrar}, registrar
}

func registered(g *registry) extents {
	k := g.lock(memory.HeapKey)
	defer k.mu.Unlock()
	return k.extents
}

func TestSmallBlocksShareFewExtents(t *testing.T) {
	heap, g, registrar := heapToRegister(64<<20, 64<<20)
	const used = 32 << 20
	for at := int64(0); at < used; at += 1 << 10 {
		require.NoError(t, g.cover(heap, at, at+1<<10))
	}
	require.Less(t, registrar.count, 50)
	require.LessOrEqual(t, registered(g)[registrar.count-1].Hi, int64(used+used/8+extentUnit))
}

func TestOriginsNeverLoseAKeyOrLearnAWrongOne(t *testing.T) {
	const size = 16 << 20
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		heap, g, _ := heapToRegister(size, 512<<10)
		var replies []extents
		var known *extents
		for range 60 {
			lo := random.Int64N(size - 1<<20)
			hi := lo + 1 + random.Int64N(1<<(10+random.IntN(11)))
			_ = g.cover(heap, lo, hi) // a long range is refused
			reply, ok := decodeExtents(g.around(heap, lo).encode())
			require.True(t, ok)
			i, found := reply.find(lo)
			require.True(t, found)
			require.True(t, reply[i].Registered || hi-lo > 256<<10, "a small block has no key")

			replies = append(replies, reply)
			known = learn(t, known, replies[random.IntN(len(replies))]) // any, however old
			for _, x := range *known {
				require.True(t, !x.Registered || slices.Contains(registered(g), x))
			}
		}
	}
}

// learn merges heard into what is known, which must stay in order and keep its keys.
func learn(t *testing.T, before *extents, heard extents) *extents {
	known := merge(before, heard)
	for i, x := range *known {
		require.True(t, i == 0 || (*known)[i-1].Hi <= x.Lo, "extents overlap")
	}
	for i := 0; before != nil && i < len(*before); i++ {
		require.True(t, !(*before)[i].Registered || slices.Contains(*known, (*before)[i]), "a key was lost")
	}
	return known
}

func FuzzExtents(f *testing.F) {
	f.Add(extents{{Hi: 9, Key: 1, Registered: true}, {Lo: 9, Hi: 50}}.encode(), extents{{Hi: 20}, {Lo: 20, Hi: 30, Key: 2, Registered: true}}.encode())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var known *extents
		for _, reply := range [][]byte{first, second, first} {
			if heard, ok := decodeExtents(reply); ok {
				known = learn(t, known, heard)
			}
		}
	})
}
