package bootstrap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDiscover(t *testing.T) {
	const step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=2 "
	for variables, want := range map[string]string{
		"": "alone",
		"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8":                          "alone", // a batch script
		"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_ID=4294967290": "alone", // salloc's shell
		step:                             "1 of 3, one host: false",
		step + "SLURM_STEP_NUM_NODES=1":  "1 of 3, one host: true",
		"FARSIDE_RANK=2 FARSIDE_SIZE=4":  "2 of 4, one host: false",
		"FARSIDE_RANK=4 FARSIDE_SIZE=4":  "do not name a rank",
		"FARSIDE_SIZE=4":                 "do not name a rank",
		"PMIX_RANK=0":                    "set FARSIDE_RANK, FARSIDE_SIZE and FARSIDE_RENDEZVOUS",
		"PMI_FD=0 PMI_RANK=0 PMI_SIZE=2": "is not a socket to the launcher",
		step + "OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=5 OMPI_COMM_WORLD_LOCAL_SIZE=5": "4 of 5, one host: true",
	} {
		env := map[string]string{}
		for entry := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(entry, "=")
			env[name] = value
		}
		got := "alone"
		if s, err := discover(func(name string) string { return env[name] }); err != nil {
			got = err.Error()
		} else if m, ok := s.via.(*rendezvousLauncher); ok {
			got = fmt.Sprintf("%d of %d, one host: %v", s.Rank(), s.Size(), m.plan.OneHost)
		}
		require.Contains(t, got, want, variables)
	}
}
