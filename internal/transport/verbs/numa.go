//go:build cgo

package verbs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	nodesDirectory = "/sys/devices/system/node"
	localDistance  = 10 // from a node to itself
)

func allowedCPUs() *unix.CPUSet {
	var cpus unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cpus) // without it, every node is as near as any other
	return &cpus
}

// distanceFrom returns a function that says how far a NUMA node is from the nearest of some CPUs.
// A node that the kernel does not describe counts as local.
func distanceFrom(directory string, cpus *unix.CPUSet) func(node int) int {
	var nodes []int
	entries, _ := os.ReadDir(directory)
	for _, e := range entries {
		if n, err := strconv.Atoi(strings.TrimPrefix(e.Name(), "node")); err == nil {
			nodes = append(nodes, n)
		}
	}
	slices.Sort(nodes) // as the columns of a node's distances are
	read := func(node int, name string) string {
		text, _ := os.ReadFile(filepath.Join(directory, "node"+strconv.Itoa(node), name))
		return strings.TrimSpace(string(text))
	}
	nearest := map[int]int{}
	for _, from := range nodes {
		if !overlaps(read(from, "cpulist"), cpus) {
			continue
		}
		row := strings.Fields(read(from, "distance"))
		for i, to := range nodes[:min(len(nodes), len(row))] {
			if n, err := strconv.Atoi(row[i]); err == nil && (nearest[to] == 0 || n < nearest[to]) {
				nearest[to] = n
			}
		}
	}
	return func(node int) int { return max(localDistance, nearest[node]) }
}

// overlaps reports whether a list such as 0-3,8 names any of the CPUs.
func overlaps(list string, cpus *unix.CPUSet) bool {
	for run := range strings.SplitSeq(list, ",") {
		var first, last int
		n, _ := fmt.Sscanf(run, "%d-%d", &first, &last)
		for cpu := max(0, first); n > 0 && cpu <= min(max(first, last), 64*len(cpus)); cpu++ {
			if cpus.IsSet(cpu) {
				return true
			}
		}
	}
	return false
}
