package pgas

import (
	"math/bits"
	"math/rand/v2"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
)

// A table is a hash table with linear probing. Go's map will not do: a merge would take two look-ups,
// and a batch could not overlap its cache misses.
type table[K comparable, V any] struct {
	slots []slot[K, V] // a power of two, at most three quarters full
	used  int
	shift int
	// salt is odd. It gives each table an order of its own, since filling one in the order of another
	// would pile the keys up at one end.
	salt uint64
	huge bool // large arrays get huge pages

	// readers counts those who range over slots with no lock. While there are any, a write copies the array first.
	readers *int
}

type slot[K comparable, V any] struct {
	hash  uint64 // 0 if the slot is free
	key   K
	value V
}

func newTable[K comparable, V any](huge bool) table[K, V] {
	t := table[K, V]{salt: rand.Uint64() | 1, huge: huge}
	t.allocate(8)
	return t
}

func (t *table[K, V]) allocate(n int) {
	t.slots, t.shift, t.readers = make([]slot[K, V], n), bits.LeadingZeros64(uint64(n-1)), new(int)
	if t.huge {
		sys.MakeHuge(apply.Bytes(t.slots))
	}
}

func (t *table[K, V]) home(hash uint64) int { return int(hash * t.salt >> (t.shift & 63)) }

// prefetch fetches the first two slots that find will look at.
func (t *table[K, V]) prefetch(hash uint64) {
	i := t.home(hash)
	sys.PrefetchBoth(&t.slots[i].hash, &t.slots[(i+1)&(len(t.slots)-1)].hash)
}

// find returns the place of the key's slot, or else of the free one where it belongs.
func (t *table[K, V]) find(hash uint64, key *K) int {
	slots := t.slots
	for i := t.home(hash); ; i = (i + 1) & (len(slots) - 1) {
		if s := &slots[i]; s.hash == hash && s.key == *key || s.hash == 0 {
			return i
		}
	}
}

// fill uses the free slot that find has returned.
func (t *table[K, V]) fill(i int, s slot[K, V]) {
	t.slots[i] = s
	if t.used++; 4*t.used > 3*len(t.slots) {
		t.resize(2 * len(t.slots))
	}
}

// remove frees a slot, and moves back those behind it that find would no longer reach.
func (t *table[K, V]) remove(free int) {
	mask := len(t.slots) - 1
	for i := (free + 1) & mask; t.slots[i].hash != 0; i = (i + 1) & mask {
		if (i-t.home(t.slots[i].hash))&mask >= (i-free)&mask {
			t.slots[free], free = t.slots[i], i
		}
	}
	t.slots[free] = slot[K, V]{}
	if t.used--; len(t.slots) > 1024 && 8*t.used < len(t.slots) {
		t.resize(len(t.slots) / 2)
	}
}

// resize moves the entries to a new array, which nobody reads yet.
func (t *table[K, V]) resize(n int) {
	old := t.slots
	t.allocate(n)
	for i := range old {
		if s := &old[i]; s.hash != 0 {
			t.slots[t.find(s.hash, &s.key)] = *s
		}
	}
}
