package scheduler

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/launch/hostlist"
)

func inSlurm(nodes, tasks, cpus string) (hostlist.List, error) {
	env := map[string]string{"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": nodes, "SLURM_TASKS_PER_NODE": tasks, "SLURM_JOB_CPUS_PER_NODE": cpus}
	return Slurm(func(name string) string { return env[name] })
}

func TestSlurm(t *testing.T) {
	l, err := inSlurm("n[08-10,7],r[1-2]x[0-1],gpu", "2(x4),1(x4),8", "")
	require.NoError(t, err)
	require.Equal(t, "[{n08 2 0} {n09 2 0} {n10 2 0} {n7 2 0} {r1x0 1 0} {r1x1 1 0} {r2x0 1 0} {r2x1 1 0} {gpu 8 0}]", fmt.Sprint(l.Hosts))

	l, err = inSlurm("a,b", "1", "4(x2)")
	require.NoError(t, err)
	require.Equal(t, 8, l.Slots(), "a step's task counts do not describe the allocation")

	for nodes, want := range map[string]string{"n[1-": "not closed", "n[3-1]": "not a range", "n[0-999][0-999]": "more than", "a,b": "give --hosts"} {
		_, err := inSlurm(nodes, "1", "")
		require.ErrorContains(t, err, want)
	}
}

func FuzzSlurm(f *testing.F) {
	f.Add("n[01-03,7],m", "2(x4),1")
	f.Fuzz(func(t *testing.T, nodes, tasks string) {
		if l, err := inSlurm(nodes, tasks, ""); err == nil {
			require.LessOrEqual(t, len(l.Hosts), maxNodes)
		}
	})
}
