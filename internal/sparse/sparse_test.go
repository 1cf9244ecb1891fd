package sparse_test

import (
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sparse"
)

func TestTableIsAMap(t *testing.T) {
	const size = 1000
	table, model, random := sparse.Make[int](size), map[int]*int{}, rand.New(rand.NewPCG(1, 2))
	for range 300 {
		i, fresh := random.IntN(size), new(int)
		require.Equal(t, model[i], table.Find(i))
		if model[i] == nil {
			model[i], *fresh = fresh, i
		}
		require.Same(t, model[i], table.Add(i, fresh))
	}
	require.Equal(t, model, maps.Collect(table.All()))
}

func TestRacersGetOneValue(t *testing.T) {
	table := sparse.Make[int](65)
	var got [8]*int
	var racers sync.WaitGroup
	for i := range got {
		racers.Go(func() { got[i] = table.Get(64) })
	}
	racers.Wait()
	for _, v := range got {
		require.Same(t, table.Find(64), v)
	}
}
