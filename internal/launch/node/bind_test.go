package node

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func cpus(list ...int) (set unix.CPUSet) {
	for _, cpu := range list {
		set.Set(cpu)
	}
	return set
}

func TestBindingFollowsTheTopologyWithinTheMask(t *testing.T) {
	sysfs := t.TempDir()
	for cpu := range 8 { // two sockets of two cores; CPUs i and i+4 share a core
		dir := filepath.Join(sysfs, fmt.Sprint("cpu", cpu), "topology")
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, os.WriteFile(dir+"/thread_siblings_list", fmt.Appendln(nil, cpu%4), 0o644))
		require.NoError(t, os.WriteFile(dir+"/core_siblings_list", fmt.Appendln(nil, cpu%4/2), 0o644))
	}
	mask := cpus(1, 2, 3, 5, 6)
	require.Equal(t, []unix.CPUSet{cpus(1), cpus(2)}, spread(Thread.units(mask, sysfs), 2))
	require.Equal(t, []unix.CPUSet{cpus(1, 5), cpus(2, 6), cpus(3)}, spread(Core.units(mask, sysfs), 3))
	require.Equal(t, []unix.CPUSet{cpus(1, 5), cpus(1, 5), cpus(2, 3, 6), cpus(2, 3, 6)}, spread(Socket.units(mask, sysfs), 4))
	require.Equal(t, []unix.CPUSet{cpus(1), cpus(2)}, spread(Core.units(mask, t.TempDir()), 2))
}
