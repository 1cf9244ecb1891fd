package progress

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReservedProcsOutlastTheProgressThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ReserveProcs(3)
	extraProcs.acquire(2)
	ReserveProcs(2)
	require.Equal(t, 5, runtime.GOMAXPROCS(0))
	ReserveProcs(4)
	require.Equal(t, 6, runtime.GOMAXPROCS(0))
	require.Equal(t, 4, Procs())
	extraProcs.release()
	require.Equal(t, 4, runtime.GOMAXPROCS(0))
}
