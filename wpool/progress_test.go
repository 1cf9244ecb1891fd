package wpool_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// Rank 1 stands for a rank that is blocked in another library until rank 0 has driven that for a while:
// long after rank 0 would otherwise have gone to sleep.
func TestAWaitKeepsDrivingAnotherLibrary(t *testing.T) {
	waits := map[string]func(p *wpool.Pool) (wait, rest func() error){
		"barrier": func(p *wpool.Pool) (_, _ func() error) { return p.Barrier, p.Close },
		"close":   func(p *wpool.Pool) (_, _ func() error) { return p.Close, func() error { return nil } },
		"shared close": func(p *wpool.Pool) (_, _ func() error) {
			comm := must(osc.Init(wpool.WithPool(p)))
			must(osc.Allocate[byte](comm, 1))
			return comm.Close, p.Close
		},
	}
	for name, choose := range waits {
		t.Run(name, func(t *testing.T) {
			var since atomic.Pointer[time.Time]
			var lateCalls atomic.Int32
			unblocked := make(chan struct{})
			poll := func() {
				if began := since.Load(); began != nil && time.Since(*began) > 30*time.Millisecond && lateCalls.Add(1) == 100 {
					close(unblocked)
				}
			}
			launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
				opts := []wpool.Option{wpool.WithGroup(g)}
				if g.Rank() == 0 {
					opts = append(opts, wpool.WithProgress(poll))
				}
				wait, rest := choose(must(wpool.Open(opts...)))
				if g.Rank() == 0 {
					since.Store(new(time.Now()))
				} else {
					select {
					case <-unblocked:
					case <-time.After(20 * time.Second):
						t.Errorf("rank 0 has polled only %d times", lateCalls.Load())
					}
				}
				require.NoError(t, wait())
				require.NoError(t, rest())
			})
		})
	}
}
