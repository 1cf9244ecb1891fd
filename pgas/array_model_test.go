package pgas_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

func openArray[T any](t testing.TB, team *shmem.Team, shape []int, opts ...pgas.Option) *pgas.Array[T] {
	t.Helper()
	a, err := pgas.NewArray[T](team, shape, opts...)
	require.NoError(t, err)
	return a
}

func whole(shape ...int) pgas.Box { return pgas.Box{Lo: make([]int, len(shape)), Hi: shape} }

func elementsIn(b pgas.Box) int {
	n := 1
	for dim := range b.Lo {
		n *= b.Hi[dim] - b.Lo[dim]
	}
	return n
}

// indicesOf ranges over a box in row-major order. The index is reused.
func indicesOf(b pgas.Box) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		index := slices.Clone(b.Lo)
		for i := 0; i < elementsIn(b) && yield(i, index); i++ {
			for dim := len(index) - 1; dim >= 0; dim-- {
				if index[dim]++; index[dim] < b.Hi[dim] {
					break
				}
				index[dim] = b.Lo[dim]
			}
		}
	}
}

// A serialArray is the model: every PE has all of it, and makes every PE's writes to it.
type serialArray[T shmem.Real] struct {
	shape, ghosts []int
	periodic      []bool
	data          []T
}

// at returns the element that an index stands for, or nil if it is beyond an edge that does not wrap.
func (m *serialArray[T]) at(index []int) *T {
	offset := 0
	for dim, i := range index {
		n := m.shape[dim]
		if (i < 0 || i >= n) && !m.periodic[dim] {
			return nil
		}
		offset = offset*n + (i%n+n)%n
	}
	return &m.data[offset]
}

func (m *serialArray[T]) get(b pgas.Box) []T {
	values := make([]T, elementsIn(b))
	for i, index := range indicesOf(b) {
		values[i] = *m.at(index)
	}
	return values
}

func drawBox(random *rand.Rand, shape []int) pgas.Box {
	b := whole(slices.Clone(shape)...)
	for dim, n := range shape {
		if n > 0 && random.IntN(4) > 0 {
			b.Lo[dim] = random.IntN(n)
			b.Hi[dim] = min(n, b.Lo[dim]+random.IntN(n+1)+min(1, random.IntN(20)))
		}
	}
	return b
}

// drawLayout returns options for any layout, which may leave PEs without elements.
func drawLayout(random *rand.Rand, shape []int, pes int) (opts []pgas.Option, text string) {
	grid, cycles, boundaries := make([]int, len(shape)), make([]int, len(shape)), make([][]int, len(shape))
	for _, dim := range random.Perm(len(shape)) {
		switch random.IntN(5) {
		case 0:
			for range random.IntN(pes) {
				boundaries[dim] = append(boundaries[dim], random.IntN(shape[dim]+1))
			}
			slices.Sort(boundaries[dim])
			pes /= len(boundaries[dim]) + 1
			continue
		case 1, 2:
			cycles[dim] = 1 + random.IntN(4)
		}
		if random.IntN(3) == 0 {
			grid[dim] = 1 + random.IntN(pes)
			pes /= grid[dim]
		}
	}
	if random.IntN(4) == 0 {
		return nil, "the default"
	}
	return []pgas.Option{pgas.Grid(grid...), pgas.BlockCyclic(cycles...), pgas.Boundaries(boundaries...)}, fmt.Sprint(grid, cycles, boundaries)
}

func drawShape(random *rand.Rand) []int {
	shape := make([]int, []int{0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5}[random.IntN(11)])
	for dim := range shape {
		if random.IntN(30) > 0 {
			shape[dim] = 1 + random.IntN([]int{0, 3000, 70, 16, 7, 4}[len(shape)]>>random.IntN(3))
		}
	}
	return shape
}

// An arrayTrial is one random program, which every PE draws alike.
type arrayTrial[T shmem.Real] struct {
	testing.TB
	world  *shmem.Team
	random *rand.Rand
	array  *pgas.Array[T]
	model  serialArray[T]
	name   string
}

func tryArray[T shmem.Real](t testing.TB, world *shmem.Team, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 17))
	m := serialArray[T]{shape: drawShape(random)}
	m.data = make([]T, elementsIn(whole(m.shape...)))
	for range m.shape {
		m.ghosts, m.periodic = append(m.ghosts, random.IntN(min(4, 7-len(m.shape)))), append(m.periodic, random.IntN(2) == 0)
	}
	if random.IntN(2) == 0 {
		clear(m.ghosts)
	}
	opts, layout := drawLayout(random, m.shape, world.NPEs())
	a := openArray[T](t, world, m.shape, append(opts, pgas.Ghosts(m.ghosts...), pgas.Periodic(m.periodic...))...)
	c := &arrayTrial[T]{t, world, random, a, m, fmt.Sprint("seed ", seed, m.shape, layout, m.ghosts, m.periodic)}
	var list []int
	for range min(len(m.data), random.IntN(300)) {
		list = append(list, random.IntN(len(m.data)))
	}
	gather, err := a.NewGather(list)
	require.NoError(t, err)

	for round := range 3 {
		switch round {
		case 0:
			c.storeLocally()
		case 1:
			c.writeFromOnePE(gather, list)
		default:
			c.addFromEveryPE()
		}
		require.NoError(t, a.UpdateGhosts())
		c.checkBlocks()
		c.checkGets()
		c.checkGather(gather, list)
		require.NoError(t, a.Sync())
	}
	require.NoError(t, a.Close())
}

// edgeValue is what the program keeps in the ghost cells that stand for no element.
const edgeValue = 111

func (c *arrayTrial[T]) isGhost(index []int, b pgas.Box) bool {
	for dim, i := range index {
		if i < b.Lo[dim]+c.model.ghosts[dim] || i >= b.Hi[dim]-c.model.ghosts[dim] {
			return true
		}
	}
	return false
}

func (c *arrayTrial[T]) storeLocally() {
	for i := range c.model.data {
		c.model.data[i] = T(c.random.IntN(100))
	}
	owned := 0
	for data, b := range c.array.Blocks() {
		require.Equal(c, make([]T, elementsIn(b)), data, c.name)
		for i, index := range indicesOf(b) {
			if data[i] = edgeValue; !c.isGhost(index, b) {
				data[i] = *c.model.at(index)
				if owned++; c.array.Owner(index...) != c.world.MyPE() {
					c.Fatalf("%s: the owner of %v is not %d", c.name, index, c.array.Owner(index...))
				}
			}
		}
	}
	require.Equal(c, len(c.model.data), shmem.ReduceValue(c.world, owned, shmem.Sum), c.name)
}

func (c *arrayTrial[T]) write(pe int, add bool) {
	b := drawBox(c.random, c.model.shape)
	values := make([]T, elementsIn(b))
	for i, index := range indicesOf(b) {
		if values[i] = T(c.random.IntN(100)); !add {
			*c.model.at(index) = 0
		}
		*c.model.at(index) += values[i]
	}
	if pe == c.world.MyPE() && add {
		require.NoError(c, pgas.Add(c.array, b, values))
	} else if pe == c.world.MyPE() {
		require.NoError(c, c.array.Put(b, values))
	}
	clear(values)
}

// writeFromOnePE checks that a PE's calls take effect in their order, with no Sync between them.
func (c *arrayTrial[T]) writeFromOnePE(gather *pgas.Gather[T], list []int) {
	writer := c.random.IntN(c.world.NPEs())
	for step := range 8 {
		c.write(writer, c.random.IntN(2) == 0)
		if b := drawBox(c.random, c.model.shape); writer == c.world.MyPE() && step%3 == 2 {
			got := make([]T, elementsIn(b))
			require.NoError(c, c.array.Get(got, b))
			require.Equal(c, c.model.get(b), got, c.name)
		}
	}
	if writer == c.world.MyPE() {
		c.checkGather(gather, list)
	}
}

func (c *arrayTrial[T]) addFromEveryPE() {
	for i := range 3 * c.world.NPEs() {
		c.write(i%c.world.NPEs(), true)
	}
}

func (c *arrayTrial[T]) checkBlocks() {
	for data, b := range c.array.Blocks() {
		want := slices.Repeat([]T{edgeValue}, elementsIn(b))
		for i, index := range indicesOf(b) {
			if element := c.model.at(index); element != nil {
				want[i] = *element
			}
		}
		require.True(c, slices.Equal(want, data), "%s: the block %v has %v, not %v", c.name, b, data, want)
	}
}

func (c *arrayTrial[T]) checkGets() {
	boxes := []pgas.Box{whole(c.model.shape...), drawBox(c.random, c.model.shape), drawBox(c.random, c.model.shape)}
	var buffers [][]T
	var requests []*pgas.Request
	for i, b := range boxes {
		buffers = append(buffers, make([]T, elementsIn(b)))
		requests = append(requests, c.array.StartGet(buffers[i], b))
	}
	for i, b := range boxes {
		require.NoError(c, requests[i].Wait())
		require.True(c, requests[i].Test())
		require.Equal(c, c.model.get(b), buffers[i], "%s: %v", c.name, b)
		var onStack [512]T
		if n := elementsIn(b); n < len(onStack) {
			require.NoError(c, c.array.Get(onStack[:], b))
			require.True(c, slices.Equal(append(buffers[i], 0), onStack[:n+1]), "%s: %v", c.name, b)
		}
	}
}

func (c *arrayTrial[T]) checkGather(gather *pgas.Gather[T], list []int) {
	want, got := make([]T, len(list)), make([]T, len(list))
	for i, index := range list {
		want[i] = c.model.data[index]
	}
	require.NoError(c, gather.Get(got))
	require.Equal(c, want, got, c.name)
}

func TestArrayAgreesWithASerialModel(t *testing.T) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 3
	}
	teams.OnEveryPath(t, 4, func(t testing.TB, world *shmem.Team) {
		for seed := range seeds {
			tryArray[float64](t, world, 2*seed)
			tryArray[uint8](t, world, 2*seed+1)
		}
	})
	for _, pes := range []int{1, 3, 6} {
		t.Run(fmt.Sprint(pes, " PEs"), func(t *testing.T) {
			teams.InProcess(t, pes, func(t testing.TB, world *shmem.Team) {
				for seed := range 3 * seeds {
					tryArray[int32](t, world, uint64(1000*pes)+seed)
				}
			})
		})
	}
}
