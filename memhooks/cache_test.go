package memhooks

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var (
	roomy   = Limits{Bytes: 1 << 30, Entries: 100}
	errFull = errors.New("the device is full")
)

// A device numbers its registrations from 1. It has no lock, because the cache calls it one at a time.
type device struct {
	live       map[int]Range
	made, most int
}

func newCache(t testing.TB, h *Hooks, limits Limits) (*Cache[int], *device) {
	d := &device{live: map[int]Range{}, most: 1 << 30}
	c := NewCache(h, limits, func(b []byte) (int, error) {
		if len(d.live) == d.most {
			return 0, errFull
		}
		d.made++
		d.live[d.made] = rangeOf(b)
		return d.made, nil
	}, func(id int) error {
		assert.Contains(t, d.live, id)
		delete(d.live, id)
		return nil
	})
	t.Cleanup(func() {
		require.NoError(t, c.Close())
		require.Empty(t, d.live)
	})
	return c, d
}

func use(t testing.TB, c *Cache[int], b []byte) int {
	lease, err := c.Acquire(b)
	if err != nil {
		t.Fatal(err)
	}
	defer lease.Release()
	return lease.Value()
}

// A plainCache is the specification: a list, least recently released first.
type plainCache struct {
	limits Limits
	list   []*plainEntry
	made   int
}

type plainEntry struct {
	id, from, to, leases int
	reusable             bool
}

func (p *plainCache) drop(doomed func(*plainEntry) bool) { p.list = slices.DeleteFunc(p.list, doomed) }

func (p *plainCache) evict() {
	for {
		var held Limits
		for _, e := range p.list {
			if e.reusable {
				held = Limits{held.Bytes + int64(e.to-e.from), held.Entries + 1}
			}
		}
		idle := slices.IndexFunc(p.list, func(e *plainEntry) bool { return e.leases == 0 })
		if idle < 0 || held.Bytes <= p.limits.Bytes && held.Entries <= p.limits.Entries {
			return
		}
		p.list = slices.Delete(p.list, idle, idle+1)
	}
}

func (p *plainCache) acquire(from, to int, watched bool) (best *plainEntry) {
	for _, e := range p.list {
		if e.reusable && e.from <= from && to <= e.to && (best == nil || e.from < best.from || e.from == best.from && e.id < best.id) {
			best = e
		}
	}
	if best == nil {
		p.made++
		best = &plainEntry{p.made, from, to, 0, watched && int64(to-from) <= p.limits.Bytes}
		p.list = append(p.list, best)
	}
	best.leases++
	p.evict()
	return best
}

func (p *plainCache) release(e *plainEntry) {
	if e.leases--; e.leases == 0 && slices.Contains(p.list, e) {
		if p.drop(func(x *plainEntry) bool { return x == e }); e.reusable {
			p.list = append(p.list, e)
		}
		p.evict()
	}
}

func TestCacheAgainstAPlainList(t *testing.T) {
	for _, limits := range []Limits{{100, 1000}, {1000, 5}, {16, 3}, {0, 10}, {1000, 0}} {
		random := rand.New(rand.NewPCG(uint64(limits.Bytes), 1))
		h, mem, watched := open(t), foreign(t, 128), make([]bool, 128)
		c, d := newCache(t, h, limits)
		model := &plainCache{limits: limits}
		var releases []func()
		for range 5000 {
			from := random.IntN(100)
			to := from + 1 + random.IntN(24)
			switch action := random.IntN(20); {
			case action == 0:
				h.Release(mem[from:to])
				clear(watched[from:to])
				model.drop(func(e *plainEntry) bool { return e.from < to && from < e.to })
			case action < 5:
				h.Track(mem[from:to])
				copy(watched[from:], slices.Repeat([]bool{true}, to-from))
			case action-12 < len(releases)-6 && len(releases) > 0:
				i := random.IntN(len(releases))
				releases[i]()
				releases = slices.Delete(releases, i, i+1)
			default:
				lease, err := c.Acquire(mem[from:to])
				require.NoError(t, err)
				e := model.acquire(from, to, !slices.Contains(watched[from:to], false))
				require.Equal(t, e.id, lease.Value())
				releases = append(releases, func() { lease.Release(); lease.Release(); model.release(e) })
			}
			want := map[int]Range{}
			for _, e := range model.list {
				want[e.id] = rangeOf(mem[e.from:e.to])
			}
			require.True(t, maps.Equal(want, d.live), "limits %v: want %v, got %v", limits, want, d.live)
		}
	}
}

func TestWhichMemoryIsKept(t *testing.T) {
	h := open(t)
	c, _ := newCache(t, h, roomy)
	mapped, err := Map(-1, 0, page, readWrite, anonymous)
	require.NoError(t, err)
	defer func() { require.NoError(t, Unmap(mapped)) }()
	tracked, unknown := foreign(t, page), foreign(t, page)
	h.Track(tracked)
	for name, b := range map[string][]byte{"heap": make([]byte, 100), "global": global[:], "mapped": mapped, "tracked": tracked} {
		assert.Equal(t, use(t, c, b), use(t, c, b[1:9]), name)
	}
	assert.NotEqual(t, use(t, c, unknown), use(t, c, unknown))
}

func TestNewMemoryAtAnOldAddressIsRegisteredAgain(t *testing.T) {
	c, d := newCache(t, open(t), roomy)
	old, err := Map(-1, 0, page, readWrite, anonymous)
	require.NoError(t, err)
	first := use(t, c, old)
	require.NoError(t, Unmap(old))
	assert.Empty(t, d.live)

	p, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&old[0]), uintptr(page), readWrite, anonymous) // a hint, which is normally taken
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.MunmapPtr(p, uintptr(page))) }()
	assert.NotEqual(t, first, use(t, c, unsafe.Slice((*byte)(p), page)))
	assert.Empty(t, d.live, "nobody watches the new memory")
}

func TestGoMemoryLivesAsLongAsItsRegistration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := open(t)
		c, d := newCache(t, h, roomy)
		dead, busy, tracked := make([]byte, 1000), make([]byte, 1000), foreign(t, 1)
		h.Track(tracked)
		w := weak.Make(&dead[0])
		use(t, c, dead[10:20])
		kept := []int{use(t, c, busy), use(t, c, tracked)}
		for _, stillPinned := range []bool{true, true, false, false} {
			time.Sleep(sweepEvery * 9 / 10)
			use(t, c, busy)
			assert.Equal(t, stillPinned, alive(w))
		}
		assert.Equal(t, kept, slices.Sorted(maps.Keys(d.live)))
	})
}

func TestAFullDeviceEmptiesTheCache(t *testing.T) {
	c, d := newCache(t, open(t), roomy)
	d.most = 2
	held, err := c.Acquire(global[0:1])
	require.NoError(t, err)
	use(t, c, global[1:2])
	second, err := c.Acquire(global[2:3])
	require.NoError(t, err)
	assert.Equal(t, []int{held.Value(), second.Value()}, slices.Sorted(maps.Keys(d.live)))

	refused := make([]byte, 1000)
	w := weak.Make(&refused[0])
	_, err = c.Acquire(refused)
	assert.ErrorIs(t, err, errFull)
	assert.False(t, alive(w))
}

func TestClosingEndsLeasedRegistrations(t *testing.T) {
	for _, closeHooks := range []bool{false, true} {
		h := open(t)
		c, d := newCache(t, h, roomy)
		lease, err := c.Acquire(foreign(t, 1))
		require.NoError(t, err)
		use(t, c, global[:])
		if closeHooks {
			h.Close()
		} else {
			require.NoError(t, c.Close())
		}
		assert.Empty(t, d.live)
		lease.Release()
		_, err = c.Acquire(global[:])
		assert.ErrorIs(t, err, ErrClosed)
	}
}

func TestCloseReportsAFailedDeregistration(t *testing.T) {
	c := NewCache(open(t), Limits{}, func([]byte) (int, error) { return 0, nil }, func(int) error { return unix.EBUSY })
	use(t, c, global[:])
	_, err := c.Acquire(nil)
	assert.ErrorIs(t, err, errEmpty)
	assert.ErrorIs(t, c.Close(), unix.EBUSY)
}

// Registering and deregistering touch the memory, so either would fault if it came too late.
func TestConcurrentMappingAndEviction(t *testing.T) {
	c := NewCache(open(t), Limits{1 << 20, 3},
		func(b []byte) ([]byte, error) { b[0]++; return b, nil },
		func(b []byte) error { b[0]--; return nil })
	var users sync.WaitGroup
	for range 8 {
		users.Go(func() {
			for range 200 {
				b, err := Map(-1, 0, page, readWrite, anonymous)
				assert.NoError(t, err)
				lease, err := c.Acquire(b)
				assert.NoError(t, err)
				assert.EqualValues(t, 1, b[0], "a stale registration was reused")
				lease.Release()
				assert.NoError(t, Unmap(b))
			}
		})
	}
	users.Wait()
	assert.Zero(t, c.held)
	assert.NoError(t, c.Close())
}
