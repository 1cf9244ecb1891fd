package pgas_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

// BenchmarkArrayScale shows that time and memory for each element stay level as an array grows. Each round makes
// an array on two PEs, has each add to all of it and read it back, updates the ghost cells, and closes it.
// Memory is the blocks, with their ghost cells, and all that Go allocated meanwhile.
func BenchmarkArrayScale(b *testing.B) {
	const columns = 1000
	for _, use := range []string{"blocks", "cyclic", "gather", "save+load"} {
		for _, rows := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprint(use, "/", rows*columns), func(b *testing.B) {
				elements, path := rows*columns, filepath.Join(b.TempDir(), "a.npy")
				opts := []pgas.Option{pgas.Grid(0, 1), pgas.Ghosts(1, 1)}
				if use == "cyclic" {
					opts = append(opts, pgas.BlockCyclic(25, 25))
				}
				launchtest.InProcess(b, 2, teams.InWorld(func(t testing.TB, world *shmem.Team) {
					buffer, stored := make([]float64, elements), 0
					var list []int
					if use == "gather" {
						list = rand.New(rand.NewPCG(1, 2)).Perm(elements)
					}
					var before, after runtime.MemStats
					onFirstPE(world, func() { runtime.ReadMemStats(&before); b.ResetTimer() })
					for range b.N {
						a := openArray[float64](t, world, []int{rows, columns}, opts...)
						require.NoError(t, pgas.Add(a, whole(rows, columns), buffer))
						require.NoError(t, a.UpdateGhosts())
						require.NoError(t, a.Get(buffer, whole(rows, columns)))
						for data := range a.Blocks() {
							stored += 8 * len(data)
						}
						switch use {
						case "gather":
							gather, err := a.NewGather(list)
							require.NoError(t, err)
							require.NoError(t, gather.Get(buffer))
						case "save+load":
							require.NoError(t, a.Save(path))
							loaded, err := pgas.LoadArray[float64](world, path)
							require.NoError(t, err)
							require.NoError(t, loaded.Close())
						}
						require.NoError(t, a.Close())
					}
					stored = shmem.ReduceValue(world, stored, shmem.Sum)
					onFirstPE(world, func() {
						b.StopTimer()
						runtime.ReadMemStats(&after)
						b.ReportMetric(float64(b.Elapsed())/float64(b.N*elements), "ns/element")
						b.ReportMetric(float64(stored+int(after.TotalAlloc-before.TotalAlloc))/float64(b.N*elements), "B/element")
					})
				}))
			})
		}
	}
}
