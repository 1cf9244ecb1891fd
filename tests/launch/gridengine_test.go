package launch

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// withGridEngine starts a master on a, and an execution daemon with two slots on each host.
// Debian's packages supply the programs, and all state is in the cluster's directory.
func (c *cluster) withGridEngine() (env []string) {
	t := c.t
	env = []string{"SGE_ROOT=" + c.dir, "SGE_CELL=default", "SGE_QMASTER_PORT=6444", "SGE_EXECD_PORT=6445", "SGE_ND=1"}
	onMaster := func(script string) *process { return c.on(t, "a", sh(script)).with(env...) }
	onMaster(`set -e; share=/usr/share/gridengine; tools=/usr/lib/gridengine
		ln -s /var/lib/gridengine/bin /var/lib/gridengine/lib /var/lib/gridengine/utilbin $share/util .
		mkdir -p default/common spooldb qmaster/job_scripts execd
		echo a >default/common/act_qmaster
		sed "s#/var/spool/gridengine#$PWD#; s/sgeadmin/none/" $share/default-bootstrap >default/common/bootstrap
		sed "s#/var/spool/gridengine#$PWD#; s/^\(min_.id\) .*/\1 0/; s#/usr/bin/mail#/bin/true#" $share/default-configuration >global
		$tools/spoolinit berkeleydb libspoolb $PWD/spooldb init
		$tools/spooldefaults configuration global
		$tools/spooldefaults complexes $share/util/resources/centry
		$tools/spooldefaults usersets $share/util/resources/usersets
		$tools/spooldefaults managers root`).expect(0)
	master := c.serve("a", "env", env, "sge_qmaster")
	master.await("the master", func() bool { return onMaster("qconf -sm").start().wait() == 0 })
	onMaster(`set -e; qconf -ah b; qconf -as a; qconf -Ap /usr/share/gridengine/util/resources/pe/mpi
		qconf -ssconf | sed 's/^\(schedule_interval\) .*/\1 0:0:1/' >scheduler; qconf -Msconf scheduler
		qconf -sq | sed 's/^qname .*/qname all.q/; s/^hostlist .*/hostlist a b/; s/^pe_list .*/pe_list mpi/; s/^slots .*/slots 2/
			s/^load_thresholds .*/load_thresholds NONE/; s#^shell .*#shell /bin/sh#' >queue; qconf -Aq queue`).expect(0)
	for _, host := range clusterHosts {
		c.serve(host, "env", env, "sge_execd")
	}
	return env
}

func TestGridEngine(t *testing.T) {
	c := newCluster(t, "gridengine", "qsub", "sge_qmaster", "sge_execd")
	env := c.withGridEngine()
	submit := func(parts ...any) (status int, output []string) {
		script := `exec "$@"`
		p := c.on(t, "a", "qsub", "-sync", "y", "-pe", "mpi", "4", "-cwd", "-j", "y", "-o", "output", "-v", "FARSIDE_TEST_MARK,PATH",
			writeFile(t, c.dir, "script", script+"\n"), farside(t), "run", words(parts...)).with(env...).start()
		status = p.wait()
		text, err := os.ReadFile(c.dir + "/output")
		require.NoError(t, err, p.transcript())
		require.NoError(t, os.Remove(c.dir+"/output"))
		p.expectNoSurvivors()
		return status, strings.Split(strings.TrimSpace(string(text)), "\n")
	}

	status, output := submit(sh(`echo $(hostname) $FARSIDE_LOCAL_RANK/$FARSIDE_LOCAL_SIZE; exec "$@"`), "sh", role("gather", "2"))
	require.ElementsMatch(t, append(gathered(4), "a 0/2", "a 1/2", "b 0/2", "b 1/2"), output)
	require.Zero(t, status)

	status, output = submit(role("fault", "3", "exit", "5"))
	require.Regexp(t, "farside: rank 3 on [ab] exited with status 5", output)
	require.Equal(t, 5, status)
}
