package launch

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSSH(t *testing.T) {
	c := newCluster(t, "ssh", "ssh", "/usr/sbin/sshd").withSSH()
	run := func(t *testing.T, parts ...any) *process { return c.on(t, "a", farside(t), "run", words(parts...)) }

	t.Run("placement", func(t *testing.T) {
		where := sh(`echo $FARSIDE_RANK $(hostname)`)
		require.Equal(t, []string{"0 b", "1 b", "2 a"}, run(t, "--hosts", "b:2,a", where).expect(0).lines())
		require.Equal(t, []string{"0 b", "1 a", "2 b"}, run(t, "--hosts", "root@b:2,10.77.0.1", "--map-by", "node", where).expect(0).lines())
	})
	t.Run("exchange", func(t *testing.T) {
		require.Equal(t, gathered(5), run(t, "--hosts", "a:1,b:4", role("gather", "2")).expect(0).lines())
	})
	for _, hosts := range []string{"a:2,b:2", "a:1,b:3", "b:3,a:1"} {
		t.Run("wordcount on "+hosts, func(t *testing.T) { checkWordcount(t, 4, c.starter(farside(t), "run", "--hosts", hosts)) })
	}
	t.Run("check-network", func(t *testing.T) { checkNetworkOfCluster(t, c) })
	t.Run("a rank dies", func(t *testing.T) {
		run(t, "--hosts", "a:2,b:2", role("fault", "3", "kill")).expect(137, "rank 3 on b was killed by SIGKILL")
	})
	t.Run("the launcher is killed", func(t *testing.T) {
		p := run(t, "--hosts", "a:2,b:2", role("idle"))
		p.ready(4)
		require.NoError(t, p.Process.Kill())
		p.expect(137)
	})
	t.Run("a host refuses", func(t *testing.T) {
		run(t, "--hosts", "a,nobody@b", role("idle")).expect(1, "host nobody@b (rank 1): cannot start farside there")
	})
	t.Run("a host falls silent before a barrier", func(t *testing.T) {
		p := run(t, "--hosts", "a:2,b:2", "--set", "peer_timeout=2s", role("barrier"))
		p.ready(4)
		c.on(t, "b", "ip", "link", "set", "eth0", "down").expect(0)
		require.Regexp(t, `farside: (host b \(ranks 2-3\): unreachable for 2s|rank [23] on b was lost)`, p.expect(1).stderr.String())
	})
}
