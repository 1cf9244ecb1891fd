package atomics_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/atomics"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/wpool"
)

// contendersVariable makes the test binary a rank of the benchmark, and says how many ranks take the mutex.
const contendersVariable = "ATOMICSTEST_CONTENDERS"

// BenchmarkOversubscribedMutex has eight processes for each CPU, of which two or all take one mutex again and
// again. It reports a turn of them all, and the worst that any spent in a Lock and in an Unlock. Use -benchtime 1x.
func BenchmarkOversubscribedMutex(b *testing.B) {
	ranks := 8 * runtime.NumCPU()
	for _, contenders := range []string{"2", strconv.Itoa(ranks)} {
		b.Run(contenders, func(b *testing.B) {
			b.Setenv(contendersVariable, contenders)
			var out strings.Builder
			job := launcher.Job{Programs: []launcher.Program{{Path: must(os.Executable()), Ranks: ranks}}, Stdout: &out, Stderr: os.Stderr, Timeout: 2 * time.Minute}
			require.NoError(b, job.Run(b.Context()))
			for i, unit := range []string{"ns/op", "worst-lock-ns", "worst-unlock-ns"} {
				b.ReportMetric(must(strconv.ParseFloat(strings.Fields(out.String())[i], 64)), unit)
			}
		})
	}
}

func contend(contenders int) {
	const turns = 20_000
	check := func(err error) { must(0, err) }
	p := must(wpool.Open())
	w, remotes := exposeToAll(p)
	mutex := must(atomics.NewMutex(w, remotes, 8))
	var lock, unlock time.Duration
	check(p.Barrier())
	began := time.Now()
	for i, before := 0, time.Since(began); i < turns && p.Rank() < contenders; i++ {
		check(mutex.Lock(context.Background()))
		held := time.Since(began)
		check(mutex.Unlock())
		after := time.Since(began)
		lock, unlock, before = max(lock, held-before), max(unlock, after-held), after
	}
	check(p.Barrier())
	turn := time.Since(began) / turns
	worst := func(mine time.Duration) time.Duration {
		all := make([]time.Duration, p.Size())
		check(p.Allgather(apply.Bytes(all), apply.BytesOf(&mine)))
		return slices.Max(all)
	}
	if lock, unlock = worst(lock), worst(unlock); p.Rank() == 0 {
		fmt.Println(int64(turn), int64(lock), int64(unlock))
	}
	check(p.Close())
}
