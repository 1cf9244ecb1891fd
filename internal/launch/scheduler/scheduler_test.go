package scheduler

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// find takes variables with ";" between them. FILE stands for a file with that text.
func find(t testing.TB, variables, text string) (Allocation, error) {
	file := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	env := make(map[string]string)
	for entry := range strings.SplitSeq(variables, ";") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = strings.ReplaceAll(value, "FILE", file)
	}
	return Find(func(name string) string { return env[name] })
}

func TestEveryFormGivesTheSameHosts(t *testing.T) {
	for variables, text := range map[string]string{
		"PBS_NODEFILE=FILE":                                                                  "a\nb\na\nb\n",
		"LSB_DJOB_RANKFILE=FILE;LSB_MCPU_HOSTS=b 2 a 2":                                      "a\na\nb\nb\n",
		"LSB_DJOB_HOSTFILE=FILE":                                                             "a\na\nb\nb\n",
		"LSB_DJOB_HOSTFILE=FILE.elsewhere;LSB_MCPU_HOSTS=a 2 b 2 ":                           "",
		"LSB_HOSTS=a a b b":                                                                  "",
		"PE_HOSTFILE=FILE":                                                                   "a 1 all.q@a UNDEFINED\na 1 long.q@a <NULL>\nb 2 all.q@b 0,0:0,1\n",
		"OMPI_MCA_orte_default_hostfile=FILE":                                                "a slots=2\nb slots=2\n",
		"OMPI_MCA_orte_default_hostfile=FILE;I_MPI_PERHOST=allcores":                         "a slots=2\nb slots=2\n",
		"PRTE_MCA_prte_default_hostfile=FILE;OMPI_MCA_orte_set_default_slots=2":              "a\nb\n",
		"HYDRA_HOST_FILE=FILE":                                                               "a:2\nb:2\n",
		"I_MPI_HYDRA_HOST_FILE=FILE;I_MPI_PERHOST=2":                                         "a\nb\n",
		"SLURM_JOB_ID=1;SLURM_JOB_NODELIST=a,b;SLURM_TASKS_PER_NODE=2(x2);PBS_NODEFILE=FILE": "c\n",
	} {
		a, err := find(t, variables, text)
		require.NoError(t, err, variables)
		require.Equal(t, "[{a 2 0} {b 2 0}]", fmt.Sprint(a.Hosts), variables)
	}
	a, err := find(t, "OMPI_MCA_orte_default_hostfile=FILE", "# as installed\n")
	require.NoError(t, err)
	require.Empty(t, a.Hosts)
}

func TestABrokenAllocationIsAnErrorThatNamesItsVariable(t *testing.T) {
	for variables, want := range map[string]string{
		"PBS_NODEFILE=FILE.gone":      "no such file",
		"LSB_DJOB_HOSTFILE=FILE.gone": "no such file",
		"PE_HOSTFILE=FILE":            "names no host",
		"LSB_MCPU_HOSTS=a 2 b":        "host b has no count",
		"LSB_MCPU_HOSTS=a b":          `host a has "b" slots`,
		"LSB_HOSTS=-oProxyCommand":    "is not a host name",
	} {
		_, err := find(t, variables, "")
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, variables[:strings.IndexByte(variables, '=')])
	}
}

func TestThisHostIsFoundWithOrWithoutItsDomain(t *testing.T) {
	a, err := find(t, "LSB_HOSTS=n1.rack1 n1.rack2 n2 n3.example n30", "")
	require.NoError(t, err)
	for hostname, want := range map[string]string{"n1": "", "N1.rack2": "n1.rack2", "n2.example": "n2", "n3": "n3.example", "n4": ""} {
		require.Equal(t, want, a.Self(hostname), hostname)
	}
}

func TestAgents(t *testing.T) {
	require.Equal(t, []string{"rsh", "-l", "ann"}, Agent("rsh : ssh", "-l ann"))
	require.Contains(t, Agent("ssh", ""), "BatchMode=yes")
	require.Equal(t, []string{"/opt/kube/kubectl", "exec", "-i"}, Agent("/etc/mpi/kubexec.sh", ""))
}

func FuzzLSF(f *testing.F) {
	f.Add("a 2 b 4", true)
	f.Fuzz(func(t *testing.T, text string, counted bool) {
		list, _ := parseLSF(strings.Fields(text), counted)
		for _, h := range list.Hosts {
			require.Regexp(t, `^[\w.:][\w.:@%-]*$`, h.Name)
			require.Positive(t, h.Slots)
		}
	})
}
