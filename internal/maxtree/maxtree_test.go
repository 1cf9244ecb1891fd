package maxtree

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgainstASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var tree Tree[int]
	var list []*Node[int]
	for step := range 5000 {
		if i := random.IntN(100); i < len(list) {
			tree.Delete(list[i])
			list = slices.Delete(list, i, i+1)
		} else {
			n := &Node[int]{Key: random.Int64N(40), Weight: random.Int64N(40), Value: step}
			tree.Insert(n)
			list = append(list, n)
			slices.SortStableFunc(list, func(a, b *Node[int]) int { return cmp.Compare(a.Key, b.Key) })
		}

		probe := random.Int64N(42) - 1
		var floor, next *Node[int]
		for _, n := range list {
			if n.Key <= probe {
				floor = n
			}
			if n.Weight >= probe {
				next = tree.Next(next, probe)
				require.Same(t, n, next)
			}
		}
		require.Nil(t, tree.Next(next, probe))
		require.Same(t, floor, tree.Floor(probe))
	}
}

func (n *Node[V]) height() int {
	if n == nil {
		return 0
	}
	return 1 + max(n.left.height(), n.right.height())
}

func TestStaysShallowOnSortedKeys(t *testing.T) {
	var tree Tree[struct{}]
	for key := range int64(100_000) {
		tree.Insert(&Node[struct{}]{Key: key})
	}
	require.Less(t, tree.root.height(), 60)
}
