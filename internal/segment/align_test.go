package segment

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sys"
)

func TestAnAlignedOffsetHasAnAlignedAddress(t *testing.T) {
	for size, align := range map[int64]uint64{4096: Alignment, 9 << 20: 8 << 20, 3 << 30: MappedAlignment} {
		require.Zero(t, sys.Address(create(t, size).Bytes())%align, "a segment of %d bytes", size)
	}
}
