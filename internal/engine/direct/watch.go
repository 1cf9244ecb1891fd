package direct

import (
	"sync/atomic"

	"github.com/farside/farside/internal/sys"
)

// A rank whose goroutines sleep until some of its memory changes says so in two steps of detail.
// The watch is one range around all that they wait for, which a writer tests inline. Inside it, each
// word belongs to a bucket, and a bit says whether anybody waits for that bucket.
//
//  1. A sleeper sets its buckets' bits, widens the range, sets armed, and looks at its memory again.
//  2. A writer writes, and then loads armed, the range and the bits, stopping at the first that says no.
//     It clears the bits that it hit, and notifies the owner's event count.
//  3. The owner compares the bits with those that it set, and wakes the sleepers of the cleared ones.
//
// Both sides store and then load, so an atomic writer cannot be missed. A plain store can, narrowly,
// and the sleeper's first short timer covers that. All addresses are the owner's.
type watch struct {
	armed  atomic.Uint32
	lo, hi atomic.Uint64
}

func (w *watch) overlaps(addr, n uint64) bool { return addr < w.hi.Load() && addr+n > w.lo.Load() }

// A Bucket stands for the 8-byte words whose addresses are equal modulo 32 KiB, or else is [AnyWord].
type Bucket uint16

const (
	// AnyWord is the bucket of every word in the watch, for a sleeper that waits for too many to name.
	AnyWord Bucket = 4096
	// BucketWords is the length of a set of buckets.
	BucketWords = int(AnyWord)/64 + 1
)

// BucketOf returns the bucket of the word that holds an address.
func BucketOf(addr uint64) Bucket { return Bucket(addr / 8 % uint64(AnyWord)) }

// Bit returns b's place in a set of buckets.
func (b Bucket) Bit() (word int, mask uint64) { return int(b / 64), 1 << (b % 64) }

// Watched reports whether the owner sleeps until some of its memory changes.
func (c *Control) Watched() bool { return c.watch.armed.Load() != 0 }

// Watch adds a range to the watch. Only the owner calls it and Unwatch, and not concurrently.
func (c *Control) Watch(lo, hi uint64) {
	if sys.RaceEnabled {
		defer unordered()()
	}
	w := &c.watch
	if c.Watched() {
		lo, hi = min(lo, w.lo.Load()), max(hi, w.hi.Load())
	}
	w.lo.Store(lo)
	w.hi.Store(hi)
	w.armed.Store(1)
}

// Unwatch empties the watch.
func (c *Control) Unwatch() {
	if sys.RaceEnabled {
		defer unordered()()
	}
	c.watch.armed.Store(0)
}

// SetBucket says that the owner sleeps on a bucket.
func (c *Control) SetBucket(b Bucket) (wasSet bool) {
	if sys.RaceEnabled {
		defer unordered()()
	}
	word, mask := b.Bit()
	return c.Buckets[word].Or(mask)&mask != 0
}

// ClearBucket undoes SetBucket.
func (c *Control) ClearBucket(b Bucket) {
	if sys.RaceEnabled {
		defer unordered()()
	}
	word, mask := b.Bit()
	c.Buckets[word].And(^mask)
}

// Wake wakes the owner's goroutines that sleep on any of the n bytes at its address addr.
func (c *Control) Wake(addr uint64, n int) {
	if c.Watched() {
		c.wake(addr, uint64(n))
	}
}

func (c *Control) wake(addr, n uint64) {
	if sys.RaceEnabled {
		defer unordered()()
	}
	lo, hi := max(addr, c.watch.lo.Load()), min(addr+n, c.watch.hi.Load())
	if lo >= hi {
		return
	}
	hit := c.clear(AnyWord.Bit())
	bucket := BucketOf(lo)
	for left := min((hi-1)/8-lo/8+1, uint64(AnyWord)); left > 0; {
		word, first := bucket.Bit()
		some := min(left, uint64(64-bucket%64))
		hit = c.clear(word, first<<some-first) || hit
		bucket, left = (bucket+Bucket(some))%AnyWord, left-some
	}
	if hit {
		c.Event.Notify()
	}
}

// clear loads first, so that a write which nobody waits for leaves the cache line shared.
func (c *Control) clear(word int, mask uint64) (wasSet bool) {
	return c.Buckets[word].Load()&mask != 0 && c.Buckets[word].And(^mask)&mask != 0
}
