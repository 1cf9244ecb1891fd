package pgas_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

// BenchmarkMapGrowth fills a new map on one PE. The time and memory for each key should not grow with their number.
func BenchmarkMapGrowth(b *testing.B) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, keys := range []int{100_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			require.NoError(b, shmem.Run(func(world *shmem.Team) error {
				before, full := live(), 0.0
				for b.Loop() {
					m := openMap[int](b, world, plus)
					for k := range keys {
						m.Merge(k, 1)
					}
					require.NoError(b, m.Sync(background))
					b.StopTimer()
					full = live()
					require.NoError(b, m.Close())
					b.StartTimer()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
				b.ReportMetric((full-before)/float64(keys), "B/key")
				return nil
			}))
		})
	}
}
