package finalize

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// quietEnv is a pool that has other references, no waits and no peers to probe.
type quietEnv struct{ Env }

func (quietEnv) Size() int            { return 1 }
func (quietEnv) Err() error           { return nil }
func (quietEnv) Unref() (bool, error) { return false, nil }
func (quietEnv) Waits(bool) Waits     { return Waits{} }
func (quietEnv) SendProbe([]byte)     {}

func (quietEnv) AwaitEither(a, b <-chan struct{}) {
	select {
	case <-a:
	case <-b:
	}
}

// A rank that has had the verdict can set another going before the verdict reaches that one.
func TestVerdictSparesALaterClose(t *testing.T) {
	var f Finalizer
	f.Init(quietEnv{})
	beginClose := func() *closing {
		b, err := f.detach(Close{Finish: func() error { <-t.Context().Done(); return nil }}, yieldIfCertain)
		require.NoError(t, err)
		b.begin()
		return b
	}
	hasYielded := func(b *closing) bool {
		select {
		case <-b.yielded:
			return true
		default:
			return false
		}
	}
	stalled := beginClose()
	f.visit(probe{Lap: confirm})
	later := beginClose()
	f.visit(probe{Lap: verdict, Wanted: yieldIfCertain})
	require.True(t, hasYielded(stalled))
	require.False(t, hasYielded(later), "it was no part of the stall, and is still a barrier")
}
