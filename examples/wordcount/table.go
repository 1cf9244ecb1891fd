package main

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// A table counts words. Most are short, and those are kept as two integers in an open-addressed
// array, where counting one touches a single cache line.
type table struct {
	slots []slot // a power of two, at most half full
	used  int
	seed  key
	long  map[string]*int64
}

// A key is a word of up to maxShort bytes, padded with zeros. Its last byte is the length.
type key struct{ lo, hi uint64 }

const maxShort = 15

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
	return &table{slots: make([]slot, 1<<10), seed: key{rand.Uint64(), rand.Uint64()}, long: map[string]*int64{}}
}

func (t *table) len() int { return t.used + len(t.long) }

func (t *table) reset() {
	clear(t.slots)
	clear(t.long)
	t.used = 0
}

func (t *table) add(word []byte, count int64) {
	n := len(word)
	if n > maxShort {
		if total := t.long[string(word)]; total != nil {
			*total += count
		} else {
			t.long[string(word)] = new(count)
		}
		return
	}
	if cap(word) < 16 {
		var room [16]byte
		word = append(room[:0], word...)
	}
	word = word[:16]
	k := key{binary.LittleEndian.Uint64(word) & masks[n].lo, binary.LittleEndian.Uint64(word[8:])&masks[n].hi | uint64(n)<<56}
	s := t.find(k)
	if s.count += count; s.key != k {
		s.key = k
		if t.used++; 2*t.used > len(t.slots) {
			t.grow()
		}
	}
}

// find returns the slot that holds k, or the free one where it belongs.
func (t *table) find(k key) *slot {
	hi, lo := bits.Mul64(k.lo^t.seed.lo, k.hi^t.seed.hi)
	for i := (hi ^ lo) * 0x9e3779b97f4a7c15 >> 24; ; i++ {
		if s := &t.slots[i&uint64(len(t.slots)-1)]; s.key == k || s.count == 0 {
			return s
		}
	}
}

func (t *table) grow() {
	old := t.slots
	t.slots = make([]slot, 2*len(old))
	for _, s := range old {
		if s.count != 0 {
			*t.find(s.key) = s
		}
	}
}

// all yields each word, which is valid only until the next, and its count.
func (t *table) all(yield func(word []byte, count int64) bool) {
	var word []byte
	for _, s := range t.slots {
		if s.count == 0 {
			continue
		}
		word = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(word[:0], s.key.lo), s.key.hi)
		if !yield(word[:word[maxShort]], s.count) {
			return
		}
	}
	for long, count := range t.long {
		if word = append(word[:0], long...); !yield(word, *count) {
			return
		}
	}
}
