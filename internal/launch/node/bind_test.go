package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
		core, socket := cpu%4, cpu%4/2
		for file, text := range map[string]any{
			"topology/thread_siblings_list": core, "topology/core_siblings_list": socket, fmt.Sprint("node", socket): "",
			"cache/index1/level": 2, "cache/index1/shared_cpu_list": core,
			"cache/index2/level": 3, "cache/index2/shared_cpu_list": socket,
		} {
			path := filepath.Join(sysfs, fmt.Sprint("cpu", cpu), file)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, fmt.Appendln(nil, text), 0o644))
		}
	}
	assign := func(a Affinity, n int, mask unix.CPUSet, sysfs string) string {
		sets, err := a.assign(n, mask, topology(sysfs))
		if err != nil {
			return err.Error()
		}
		var lists []string
		for _, set := range sets {
			lists = append(lists, formatCPUs(set))
		}
		return strings.Join(lists, " ")
	}
	some, all := cpus(1, 2, 3, 5, 6), cpus(0, 1, 2, 3, 4, 5, 6, 7)
	for _, c := range []struct {
		Affinity
		n    int
		mask unix.CPUSet
		want string
	}{
		{Affinity{}, 2, some, ""},
		{Affinity{Unit: Thread}, 2, some, "1 2"},
		{Affinity{Unit: Core}, 3, some, "1,5 2,6 3"},
		{Affinity{Unit: L2Cache}, 3, some, "1,5 2,6 3"},
		{Affinity{Unit: Socket}, 4, some, "1,5 1,5 2-3,6 2-3,6"},
		{Affinity{Unit: NUMA}, 2, some, "1,5 2-3,6"},
		{Affinity{Unit: L3Cache}, 2, some, "1,5 2-3,6"},
		{Affinity{Unit: Core, Width: 2}, 2, all, "0-1,4-5 2-3,6-7"},
		{Affinity{Unit: Core, Across: Socket}, 4, all, "0,4 2,6 1,5 3,7"},
		{Affinity{Unit: Thread, Across: Socket, Stride: 2}, 4, all, "0 1 2 3"},
		{Affinity{Unit: Socket, Across: Core}, 3, all, "0-1,4-5 0-1,4-5 2-3,6-7"},
		{Affinity{CPUs: []int{2, 3}}, 2, all, "2-3 2-3"},
		{Affinity{CPUs: []int{2, 3}, Unit: Core}, 2, all, "2 3"},
		{Affinity{CPUs: []int{0}}, 1, some, "CPU 0 is not among those that the job may use here, 1-3,5-6"},
		{Affinity{Unit: Core, Width: 3, Across: Socket}, 1, all, "each rank is to get 3 cores, and the job may use 2 in this socket"},
	} {
		require.Equal(t, c.want, assign(c.Affinity, c.n, c.mask, sysfs), "%+v", c.Affinity)
	}
	require.Equal(t, "1 2", assign(Affinity{Unit: Core}, 2, some, t.TempDir()))
	require.Equal(t, "1-3,5-6", assign(Affinity{Unit: NUMA}, 1, some, t.TempDir()))
}
