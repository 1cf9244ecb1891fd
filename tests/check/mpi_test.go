package check

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/internal/testing/scratch"
)

func TestMPIRaces(t *testing.T) {
	hosts := map[string][]string{"mpich": nil, "openmpi": {"--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "osc", "^ucx"}} // which complains without a network
	if testing.Short() {
		delete(hosts, "openmpi")
	}
	for name, flags := range hosts {
		t.Run(name, func(t *testing.T) {
			bin := "/opt/farside-ci/" + name + "/bin/"
			layer := []string{farside(t), "mpi", "--mpicc", bin + "mpicc"}
			program := compile(t, []string{"env", "SHMEM_CC=" + bin + "mpicc", farside(t), "cc", "--check"}, "mpi.c", "-Wl,-rpath,"+bin+"../lib")
			scratch.Succeed(t, append(slices.Clone(layer), "true")...) // builds the layer

			job := func(words ...string) []string {
				return scratch.Isolated(slices.Concat([]string{"timeout", "90", bin + "mpiexec", "-n", "3"}, flags, words)...)
			}
			output := findsEachCase(t, "mpi.c", job(append(slices.Clone(layer), "--check", program)...)...)
			assert.Contains(t, output, "MPI_Fetch_and_op")
			assert.Empty(t, scratch.Succeed(t, job(append(slices.Clone(layer), program, "racy")...)...).Output(), "without the checker")
			if !testing.Short() {
				findsEachCase(t, "mpi.c", job(append(slices.Clone(layer), "--set", "check=true", "--set", "transports=tcp", program)...)...)
				assert.Empty(t, scratch.Succeed(t, job(program, "mended")...).Output(), "without Farside")
			}
		})
	}
}
