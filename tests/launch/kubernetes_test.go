package launch

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

// pod imitates one pod of an indexed Job called sum, on a host of the cluster: it has the variable, the host name and
// the line in /etc/hosts that Kubernetes would give it. That file stands in for the cluster's DNS too.
func (c *cluster) pod(t *testing.T, index int, domain string, program ...string) *process {
	dir := t.TempDir()
	hosts := fmt.Sprintf("127.0.0.1 localhost\n10.77.0.%d sum-%d%s sum-%[2]d\n10.77.0.1 sum-0%[3]s\n", index+1, index, domain)
	setUp := sh(`set -e; hostname sum-$JOB_COMPLETION_INDEX; mount --bind $0 /etc/hosts; mount --bind $1 /etc/resolv.conf; shift; exec "$@"`)
	return c.on(t, clusterHosts[index], "unshare", "--uts", "--mount", setUp,
		writeFile(t, dir, "hosts", hosts), writeFile(t, dir, "resolv.conf", "nameserver 127.0.0.1\n"), program).
		with(fmt.Sprint("JOB_COMPLETION_INDEX=", index))
}

func TestKubernetesIndexedJob(t *testing.T) {
	c := newCluster(t, "mpi-launchers")
	const domain, size, secret = ".ranks.team.svc.test", "FARSIDE_SIZE=2", "FARSIDE_JOB_SECRET=8fJ2kq0ZtWm3Lx7Rb1Vd"
	hello := scratch.Build(t, "examples/hello")
	pair := func(t *testing.T, domain string, env ...string) {
		second := c.pod(t, 1, domain, hello).with(env...).start()
		require.Contains(t, c.pod(t, 0, domain, hello).with(env...).expect(0).stdout.String(), "0 of 2")
		require.Contains(t, second.expect(0).stdout.String(), "1 of 2")
	}
	t.Run("by name", func(t *testing.T) { pair(t, domain, size, secret) })
	t.Run("through a volume", func(t *testing.T) { pair(t, "", size, "FARSIDE_RENDEZVOUS="+t.TempDir()) })
	t.Run("something is missing", func(t *testing.T) {
		c.pod(t, 1, "", hello).with(size, secret).expect(1, "give them the subdomain of a headless Service")
		c.pod(t, 1, domain, hello).with(size).expect(1, "FARSIDE_JOB_SECRET")
		c.pod(t, 1, domain, hello).with(secret).expect(1, "set FARSIDE_SIZE to the Job's completions")
		c.pod(t, 1, domain, hello).expect(0, "warning: this pod of a Kubernetes indexed Job runs as a job of one rank")
	})
}
