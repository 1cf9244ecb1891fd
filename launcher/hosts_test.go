package launcher_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher"
)

func TestHostsOfASlurmAllocation(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "1")
	t.Setenv("SLURM_JOB_NODELIST", "n[1-2]")
	t.Setenv("SLURM_TASKS_PER_NODE", "3,1")
	for _, find := range []func() ([]launcher.Host, error){launcher.SlurmHosts, launcher.AllocatedHosts} {
		hosts, err := find()
		require.NoError(t, err)
		require.Equal(t, []launcher.Host{{Name: "n1", Slots: 3}, {Name: "n2", Slots: 1}}, hosts)
	}

	t.Setenv("SLURM_JOB_ID", "")
	hosts, err := launcher.SlurmHosts()
	require.NoError(t, err)
	require.Nil(t, hosts)
}
