package segment

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

func setSoftLimit(t *testing.T, resource int, soft int64) {
	t.Helper()
	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(resource, &old))
	require.NoError(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: uint64(soft), Max: old.Max}))
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(resource, &old)) })
}

func TestTheLimitOnFilesBoundsASegment(t *testing.T) {
	setSoftLimit(t, unix.RLIMIT_FSIZE, 64<<20)
	create(t, MaxSize())
	_, err := Create("large", MaxSize()+1)
	require.ErrorContains(t, err, "ulimit -f is 67108864 bytes")
}

func TestTheAddressBudgetCanBeMapped(t *testing.T) {
	const room = 768 << 20
	setSoftLimit(t, unix.RLIMIT_AS, addressSpaceInUse()+room)
	if sys.AddressSpaceLimit() == 0 {
		t.Skip("an emulator has ignored the limit")
	}
	budget := AddressBudget()
	require.Positive(t, budget)
	require.LessOrEqual(t, budget, int64(room/3))
	create(t, budget)
}
