package segment

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

func create(t *testing.T, size int64) *Segment {
	t.Helper()
	s, err := Create(t.Name(), size)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestPeersShareASparseSealedSegment(t *testing.T) {
	const size = 5<<30 + 1
	own := create(t, size)
	peer, err := Map(own.FD())
	require.NoError(t, err)
	require.Len(t, peer.Bytes(), size)
	assert.Equal(t, -1, peer.FD())
	assert.Zero(t, own.Resident())

	peer.Bytes()[size-1] = 7
	assert.EqualValues(t, 7, own.Bytes()[size-1])
	assert.True(t, 0 < own.Resident() && own.Resident() <= 512<<20, "one page, which may be huge")
	assert.Positive(t, peer.Resident())
	require.NoError(t, peer.Close())

	assert.ErrorIs(t, unix.Ftruncate(own.FD(), 1), unix.EPERM)
	flags, err := unix.FcntlInt(uintptr(own.FD()), unix.F_GETFD, 0)
	require.NoError(t, err)
	assert.Equal(t, unix.FD_CLOEXEC, flags)
}

func TestRefusals(t *testing.T) {
	_, err := Create("empty", 0)
	assert.ErrorContains(t, err, "must be positive")
	_, err = Create("vast", 1<<60)
	assert.ErrorContains(t, err, "ulimit")

	fd, err := unix.MemfdCreate("unsealed", unix.MFD_ALLOW_SEALING)
	require.NoError(t, err)
	defer unix.Close(fd)
	for _, bad := range []int{fd, -1} {
		_, err = Map(bad)
		assert.ErrorIs(t, err, errUnsealed)
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	require.NoError(t, err)
	_, err = Map(fd)
	assert.ErrorContains(t, err, "empty")
}

func TestOffset(t *testing.T) {
	whole := OnHeap(300).Bytes()
	assert.Zero(t, int64(sys.Address(whole))%pageSize())
	s := Adopt(-1, whole[100:200])
	for _, c := range []struct {
		from, to int
		inside   bool
	}{{100, 200, true}, {199, 200, true}, {200, 200, true}, {99, 101, false}, {199, 201, false}, {0, 300, false}, {201, 201, false}} {
		off, ok := s.Offset(whole[c.from:c.to])
		assert.Equal(t, c.inside, ok, c)
		assert.True(t, !ok || off == int64(c.from-100), c)
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [8]byte
		s.Offset(local[:])
	}))
}

func TestZeroTouchesExactlyItsRange(t *testing.T) {
	const size = 4 * punchFrom
	for _, s := range []*Segment{create(t, size), OnHeap(size)} {
		for _, r := range []Range{{0, 0}, {5, 100}, {4095, punchFrom + 2}, {1, size - 2}, {0, size}} {
			want := bytes.Repeat([]byte{1}, size)
			copy(s.Bytes(), want)
			clear(want[r.Off : r.Off+r.Len])
			s.Zero(r.Off, r.Len)
			if r.Len == size && s.FD() >= 0 {
				assert.Zero(t, s.Resident())
			}
			assert.True(t, bytes.Equal(want, s.Bytes()), r)
		}
	}
}

func TestMakeHugeStaysInsideItsRangeAndKeepsItsContents(t *testing.T) {
	s := create(t, 5*hugePage)
	s.Bytes()[2*hugePage+5] = 7
	s.MakeHuge(1, 4*hugePage)
	if s.Resident() < hugePage {
		t.Skip("this kernel gives shared memory no huge pages")
	}
	assert.LessOrEqual(t, s.Resident(), int64(3*hugePage))
	want := make([]byte, 5*hugePage)
	want[2*hugePage+5] = 7
	assert.True(t, bytes.Equal(want, s.Bytes()))
	s.Zero(1, 4*hugePage)
	assert.True(t, bytes.Equal(make([]byte, 5*hugePage), s.Bytes()))
}

// permissions returns those of the mapping that holds b, or "".
func permissions(t *testing.T, b []byte) string {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	for line := range strings.Lines(string(maps)) {
		var start, end uint64
		var permissions string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &permissions); err == nil && start <= sys.Address(b) && sys.Address(b) < end {
			return permissions
		}
	}
	return ""
}

func TestCloseKeepsRangesInaccessible(t *testing.T) {
	page := pageSize()
	s := create(t, 8*page+1)
	mem, fd := s.Bytes(), s.FD()
	require.NoError(t, s.Close(Range{7 * page, 1 << 62}, Range{page + 1, page}, Range{2 * page, 1}, Range{4 * page, 0}))
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	assert.ErrorIs(t, err, unix.EBADF)
	assert.Nil(t, s.Bytes())
	for i, kept := range []bool{false, true, true, false, false, false, false, true, true} {
		if got := permissions(t, mem[int64(i)*page:]); kept {
			assert.Equal(t, "---p", got, "page %d", i)
		} else {
			assert.NotContains(t, []string{"---p", "rw-s"}, got, "page %d", i)
		}
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	assert.Panics(t, func() { mem[page] = 1 })
}

func TestAdoptedMemoryOutlivesClose(t *testing.T) {
	owner := create(t, 100)
	require.NoError(t, Adopt(owner.FD(), owner.Bytes()).Close(Range{0, 100}))
	assert.Equal(t, "rw-s", permissions(t, owner.Bytes()))
}
