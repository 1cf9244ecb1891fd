package apply

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTryAddTakesTheSameStripeAsAGuard(t *testing.T) {
	const addr = 1 << 20
	g, word := Guard{Table: new(Stripes), Holder: 1}, uint64(5)
	require.NoError(t, g.lock(g.stripeOf(addr)))
	_, ok := g.Table.TryAdd(2, &word, addr, 1)
	require.False(t, ok)
	g.stripeOf(addr).unlock()
	prev, ok := g.Table.TryAdd(2, &word, addr, 2)
	require.Equal(t, []any{true, uint64(5), uint64(7)}, []any{ok, prev, word})
	require.True(t, g.tryLock(g.stripeOf(addr)))
}
