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

	envLocalRank = "FARSIDE_LOCAL_RANK"
	envLocalSize = "FARSIDE_LOCAL_SIZE"
	// Hydra's names for the same, which wrapper scripts use to pick a GPU or a port.
	envHydraLocalRank = "MPI_LOCALRANKID"
	envHydraLocalSize = "MPI_LOCALNRANKS"
)

// environ is what all of a program's ranks share. The last value of a name wins.
func (s Spec) environ(inherited []string, p Program) []string {
	size, localSize := strconv.Itoa(s.Size), strconv.Itoa(s.LocalSize)
	all := slices.Concat(slices.DeleteFunc(inherited, describesOuterJob), s.Env, p.Env,
		[]string{envSize + "=" + size, pmi.EnvSize + "=" + size, pmi.EnvFD + "=" + strconv.Itoa(controlFD)},
		[]string{envLocalSize + "=" + localSize, envHydraLocalSize + "=" + localSize})
	// Each rank has its own of these.
	seen := map[string]bool{envRank: true, pmi.EnvRank: true, pmi.EnvSocket: true, envLocalRank: true, envHydraLocalRank: true}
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

// environ is what only this rank gets. socket is the inode of its PMI connection.
func (r Rank) environ(socket uint64) []string {
	rank, local := strconv.Itoa(r.Rank), strconv.Itoa(r.LocalRank)
	return []string{
		envRank + "=" + rank, pmi.EnvRank + "=" + rank, envLocalRank + "=" + local, envHydraLocalRank + "=" + local,
		pmi.EnvSocket + "=" + strconv.FormatUint(socket, 10),
	}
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
