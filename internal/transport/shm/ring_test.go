package shm

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
)

func TestOldDataIsNeverTakenForAStamp(t *testing.T) {
	const size = 4 * line
	r := newRing(apply.Bytes(make([]uint64, size/8)))
	// The payload's bytes at the start of its second line are the stamp that is due there next time round.
	payload := make([]byte, 2*line-stampSize)
	binary.LittleEndian.PutUint64(payload[line-stampSize:], stampOf(size+line)|5)
	require.EqualValues(t, len(payload), r.write(0, 3*line, payload, nil))

	r.write(size, 3*line, []byte("one line"), nil)
	record, err := r.read(size)
	require.NoError(t, err)
	require.Equal(t, "one line", string(record))
	record, err = r.read(size + line)
	require.NoError(t, err)
	require.Empty(t, record)
}

func TestAStampCannotPointOutsideTheRing(t *testing.T) {
	r := newRing(apply.Bytes(make([]uint64, 4*line/8)))
	r.stamp(3 * line).Store(stampOf(3*line) | line)
	_, err := r.read(3 * line)
	require.ErrorIs(t, err, errCorrupt)
}
