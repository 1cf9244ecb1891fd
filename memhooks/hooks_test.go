package memhooks

import (
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	readWrite = unix.PROT_READ | unix.PROT_WRITE
	anonymous = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
)

var (
	page   = os.Getpagesize()
	global [256]byte
)

func open(t testing.TB) *Hooks {
	h := New()
	t.Cleanup(h.Close)
	return h
}

// foreign returns memory that neither Go nor this package knows.
func foreign(t testing.TB, n int) []byte {
	t.Helper()
	b, err := unix.Mmap(-1, 0, n, readWrite, anonymous)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(b)) })
	return b
}

func alive(p weak.Pointer[byte]) bool {
	runtime.GC()
	runtime.GC()
	return p.Value() != nil
}

func TestPinsAreCounted(t *testing.T) {
	h, b := open(t), make([]byte, 1000)
	w := weak.Make(&b[0])
	first, second := h.Pin(b[500:]), h.Pin(b[:1])
	first.Unpin()
	first.Unpin()
	assert.True(t, alive(w))
	second.Unpin()
	assert.False(t, alive(w))
	runtime.KeepAlive(second)
}

func TestCloseNotifiesAndThenUnpins(t *testing.T) {
	h, b := New(), make([]byte, 1000)
	w, notices := weak.Make(&b[0]), 0
	h.Pin(b) // dropping the handle does not end the pin
	late := h.Pin(b)
	h.Pin(global[:])
	h.Pin(foreign(t, 1))
	h.Pin(nil)
	h.Subscribe(func(r Range) {
		notices++
		assert.Equal(t, everything, r)
		assert.True(t, alive(w))
	})
	h.Close()
	h.Close()
	assert.Equal(t, 1, notices)
	assert.False(t, alive(w))
	late.Unpin()
	h.Pin(global[:]).Unpin()
	assert.NotContains(t, process.hooks.snapshot(), h)
}

func TestASubscriberMayCancelItself(t *testing.T) {
	h := open(t)
	var once, always []Range
	var cancel func()
	cancel = h.Subscribe(func(r Range) { once = append(once, r); cancel() })
	h.Subscribe(func(r Range) { always = append(always, r) })
	h.Release(global[:8])
	h.Release(nil)
	h.Release(global[8:])
	assert.Equal(t, []Range{rangeOf(global[:8])}, once)
	assert.Equal(t, []Range{rangeOf(global[:8]), rangeOf(global[8:])}, always)
}

func TestUnmapTellsEveryHooksWhileTheMemoryIsThere(t *testing.T) {
	b, err := Map(-1, 0, 2*page+1, readWrite, anonymous)
	require.NoError(t, err)
	var got []Range
	for range 2 {
		defer open(t).Subscribe(func(r Range) { b[2*page]++; got = append(got, r) })()
	}
	assert.ErrorIs(t, Unmap(b[1:]), unix.EINVAL)
	require.NoError(t, Unmap(b[:page]))
	assert.ErrorIs(t, Unmap(b), ErrNotMapped)
	require.NoError(t, Unmap(b[page:]))
	head, tail := rangeOf(b[:page]), Range{rangeOf(b[page:]).Addr, uintptr(2 * page)}
	assert.Equal(t, []Range{head, head, tail, tail}, got)
	assert.Empty(t, process.mapped)
}

func TestMapRefusals(t *testing.T) {
	for _, b := range [][]byte{nil, make([]byte, 1<<20), foreign(t, page)} {
		assert.ErrorIs(t, Unmap(b), ErrNotMapped)
	}
	_, err := Map(-1, 0, -1, readWrite, anonymous)
	assert.ErrorIs(t, err, unix.EINVAL)
	_, err = Map(-1, 0, page, readWrite, anonymous|unix.MAP_FIXED)
	assert.ErrorIs(t, err, unix.EINVAL)
	_, err = Map(-1, 0, 1<<60, readWrite, anonymous)
	assert.ErrorContains(t, err, "ulimit -v")
}

func TestRangeSetAgainstFlags(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() Range { return Range{uintptr(random.IntN(56)), uintptr(1 + random.IntN(8))} }
	var set rangeSet
	var flags [64]bool
	for range 20_000 {
		r, add := pick(), random.IntN(2) == 0
		if add {
			set.add(r)
		} else {
			set.remove(r)
		}
		for i := r.Addr; i < r.end(); i++ {
			flags[i] = add
		}
		r = pick()
		require.Equal(t, !slices.Contains(flags[r.Addr:r.end()], false), set.contains(r))
	}
}

func BenchmarkPin(b *testing.B) {
	h, mem := open(b), make([]byte, 4096)
	for b.Loop() {
		h.Pin(mem).Unpin()
	}
}
