package node

import (
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/pmi"
)

const (
	envRank  = "FARSIDE_RANK"
	envSize  = "FARSIDE_SIZE"
	envProcs = "GOMAXPROCS"
)

// environ is what all of a program's ranks share. The last value of a name wins.
func (s Spec) environ(inherited []string, p Program) []string {
	size := strconv.Itoa(s.Size)
	all := slices.Concat(slices.DeleteFunc(inherited, describesOuterJob), s.Env, p.Env,
		[]string{envSize + "=" + size, pmi.EnvSize + "=" + size, pmi.EnvFD + "=" + strconv.Itoa(controlFD)})
	seen := map[string]bool{envRank: true, pmi.EnvRank: true, pmi.EnvSocket: true} // each rank has its own
	env := make([]string, 0, len(all))
	for _, entry := range slices.Backward(all) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] {
			seen[name] = true
			env = append(env, entry)
		}
	}
	slices.Reverse(env)
	return env
}

// describesOuterJob reports a variable that would lead a rank to the launcher that started this process.
func describesOuterJob(entry string) bool {
	return strings.HasPrefix(entry, "PMI_") || strings.HasPrefix(entry, "PMIX_") || strings.HasPrefix(entry, "OMPI_COMM_WORLD_")
}

// withFairShare sets GOMAXPROCS, unless the user has, to a rank's share of the CPUs rounded up.
// The runtime's own default already allows for the affinity mask and the cgroup's quota.
// If the rank is bound, cpus is the size of its mask.
func withFairShare(env []string, ranks, cpus int) []string {
	if slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, envProcs+"=") }) {
		return env
	}
	share := (runtime.GOMAXPROCS(0) + ranks - 1) / ranks
	if cpus > 0 {
		share = min(share, cpus)
	}
	return append(env, envProcs+"="+strconv.Itoa(share))
}
