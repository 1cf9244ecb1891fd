package pgas

import (
	"context"
	"slices"

	"github.com/farside/farside/internal/codec"
)

// serve is the handler of the map's function. It waits for nothing but the table's lock.
func (m *Map[K, V]) serve(_ context.Context, _ int, encoded []byte, answer *[]byte) error {
	request, n, rest, err := parseRequest(encoded)
	if err != nil {
		return err
	}
	b := &m.incoming
	b.resize(n)
	defer m.empty(b)
	if request == requestWrite {
		if rest, err = decodeBytes(b.ops, rest); err != nil {
			return err
		}
	}
	// Most keys are in the table already, and need no string of their own.
	if rest, err = m.keys.BorrowSlice(b.keys, rest); err != nil {
		return err
	}
	switch {
	case request == requestWrite:
		if _, err := m.values.DecodeSlice(b.values, rest); err != nil {
			return err
		}
		return m.apply(b)
	case request != requestRead || answer == nil:
		return codec.ErrDamaged
	}
	m.mu.Lock()
	defer m.mu.Unlock() // until the values are encoded, since a merge may change them in place
	m.lookUp(b)
	*answer, err = m.values.AppendSlice(append(*answer, b.ops...), b.values)
	return err
}

// prefetchAhead is how many keys' cache misses overlap.
const prefetchAhead = 32

// hashAll returns the keys' hashes, and starts fetching the first slots. It is called under mu.
func (m *Map[K, V]) hashAll(keys []K) []uint64 {
	hashes := slices.Grow(m.hashes[:0], len(keys))[:len(keys)]
	m.hasher.HashEach(hashes, keys)
	for _, hash := range hashes[:min(len(hashes), prefetchAhead)] {
		m.table.prefetch(hash)
	}
	m.hashes = hashes
	return hashes
}

// apply makes a batch's writes in this PE's table. It keeps their values, and copies of their keys.
func (m *Map[K, V]) apply(b *batch[K, V]) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &m.table
	if *t.readers > 0 {
		if err := m.leaveToReaders(); err != nil {
			return err
		}
	}
	hashes := m.hashAll(b.keys)
	for i, hash := range hashes {
		if i+prefetchAhead < len(hashes) {
			t.prefetch(hashes[i+prefetchAhead])
		}
		at := t.find(hash, &b.keys[i])
		switch s, op := &t.slots[at], b.ops[i]; {
		case s.hash == 0 && op == opDelete:
		case s.hash == 0:
			if !m.keys.Flat() {
				_, _ = m.keys.Clone(&b.keys[i]) // only gob can fail, which carries no key
			}
			t.fill(at, slot[K, V]{hash, b.keys[i], b.values[i]})
		case op == opMerge && m.merge != nil:
			s.value = m.merge(s.value, b.values[i])
		case op == opDelete:
			t.remove(at)
		default:
			s.value = b.values[i]
		}
	}
	return nil
}

// leaveToReaders gives the table a copy of the entries that loops over Local are reading.
func (m *Map[K, V]) leaveToReaders() error {
	t := m.table
	t.resize(len(t.slots))
	for i := 0; i < len(t.slots) && m.values.Mutable(); i++ {
		if s := &t.slots[i]; s.hash != 0 {
			if _, err := m.values.Clone(&s.value); err != nil {
				return err
			}
		}
	}
	m.table = t
	return nil
}

// lookUp sets each value of a batch, and each op to 1 if its key was found, or else 0. It is called under mu.
func (m *Map[K, V]) lookUp(b *batch[K, V]) {
	t, hashes := &m.table, m.hashAll(b.keys)
	for i, hash := range hashes {
		if i+prefetchAhead < len(hashes) {
			t.prefetch(hashes[i+prefetchAhead])
		}
		s := &t.slots[t.find(hash, &b.keys[i])]
		b.ops[i], b.values[i] = byte(min(s.hash, 1)), s.value
	}
}
