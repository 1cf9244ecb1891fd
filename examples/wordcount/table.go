package main

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// A table counts words in an open-addressed array. It holds no pointer for the collector to follow,
// and counting a short word touches a single cache line.
type table struct {
	slots []slot // a power of two, at most half full
	used  int
	long  []byte // the long words, each behind its length
	salt  key
	seed  maphash.Seed
}

// A short word's key is its bytes, padded with zeros, and then its length.
// A long word's is its hash, and then isLong with its place in table.long.
type key struct{ lo, hi uint64 }

const (
	maxShort = 15
	isLong   = 1 << 63
)

type slot struct {
	key   key
	count int64 // 0 if the slot is free
}

// masks[n] selects the first n bytes of a key.
var masks = func() (m [maxShort + 1]key) {
	for n := range m {
		m[n] = key{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return m
}()

func newTable() *table {
	return &table{slots: make([]slot, 1<<10), salt: key{rand.Uint64(), rand.Uint64()}, seed: maphash.MakeSeed()}
}

func (t *table) reset() {
	clear(t.slots)
	t.used, t.long = 0, t.long[:0]
}

func (t *table) add(word []byte, count int64) {
	n := len(word)
	if n > maxShort {
		t.addLong(word, count)
		return
	}
	if cap(word) < 16 {
		var room [16]byte
		word = append(room[:0], word...)
	}
	word = word[:16]
	k := key{binary.LittleEndian.Uint64(word) & masks[n].lo, binary.LittleEndian.Uint64(word[8:])&masks[n].hi | uint64(n)<<56}
	for i := t.hash(k); ; i++ {
		if s := t.slot(i); s.key == k {
			s.count += count
			return
		} else if s.count == 0 {
			t.fill(s, slot{k, count})
			return
		}
	}
}

func (t *table) addLong(word []byte, count int64) {
	hash := maphash.Bytes(t.seed, word)
	for i := hash; ; i++ {
		if s := t.slot(i); s.key.lo == hash && s.key.hi&isLong != 0 && bytes.Equal(t.longWord(s.key), word) {
			s.count += count
			return
		} else if s.count == 0 {
			k := key{hash, isLong | uint64(len(t.long))}
			t.long = append(binary.AppendUvarint(t.long, uint64(len(word))), word...)
			t.fill(s, slot{k, count})
			return
		}
	}
}

func (t *table) longWord(k key) []byte {
	rest := t.long[k.hi&^isLong:]
	length, n := binary.Uvarint(rest)
	return rest[n:][:length]
}

func (t *table) hash(k key) uint64 {
	if k.hi&isLong != 0 {
		return k.lo
	}
	hi, lo := bits.Mul64(k.lo^t.salt.lo, k.hi^t.salt.hi)
	return (hi ^ lo) * 0x9e3779b97f4a7c15 >> 24
}

func (t *table) slot(i uint64) *slot { return &t.slots[i&uint64(len(t.slots)-1)] }

// fill uses a free slot, and doubles the array if that leaves too few.
func (t *table) fill(free *slot, s slot) {
	*free = s
	if t.used++; 2*t.used <= len(t.slots) {
		return
	}
	old := t.slots
	t.slots = make([]slot, 2*len(old))
	clear(t.slots) // a new page that is read before it is written faults twice
	for _, s := range old {
		if s.count != 0 {
			i := t.hash(s.key)
			for t.slot(i).count != 0 {
				i++
			}
			*t.slot(i) = s
		}
	}
}

// all yields each word, which is valid only until the next, and its count.
func (t *table) all(yield func(word []byte, count int64) bool) {
	var short [16]byte
	for _, s := range t.slots {
		var word []byte
		switch {
		case s.count == 0:
			continue
		case s.key.hi&isLong != 0:
			word = t.longWord(s.key)
		default:
			binary.LittleEndian.PutUint64(short[:], s.key.lo)
			binary.LittleEndian.PutUint64(short[8:], s.key.hi)
			word = short[:short[maxShort]]
		}
		if !yield(word, s.count) {
			return
		}
	}
}
