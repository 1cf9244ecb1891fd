package launch

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// measured is the middle of a row whose data was right.
const measured = ` +\d+\.\d\d +[1-9]\d* +[1-9]\d* +right +`

func TestCheckNetwork(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		command(t, farside(t), "check-network").expect(1, "needs at least 2 ranks")
	})
	t.Run("on one host", func(t *testing.T) {
		out := job(t, "-n", "3", farside(t), "check-network").expect(0).stdout.String()
		require.Regexp(t, measured+`direct \[1\]`, out)
	})
	t.Run("with few descriptors", func(t *testing.T) {
		out := job(t, "-n", "8", "--set", "transports=tcp", sh(`ulimit -n 64; exec "$0" check-network`), farside(t)).expect(0).stdout.String()
		require.Regexp(t, measured+`tcp`, out)
		require.Contains(t, out, "transports=tcp")
		require.Contains(t, out, "64 open files are too few")
		require.Contains(t, out, "Remedy: raise ulimit -Hn")
	})
}

func checkNetworkOfCluster(t *testing.T, c *cluster) {
	out := c.on(t, "a", farside(t), "run", "--hosts", "a:2,b:1", farside(t), "check-network").expect(0).stdout.String()
	require.Regexp(t, `(?m)^a +a`+measured+`direct`, out)
	require.Regexp(t, `(?m)^a +b`+measured+`tcp`, out)
	require.Contains(t, out, "tcp: ", "the choice is explained")
	require.NotRegexp(t, `(?m)^b +b`, out)
}
