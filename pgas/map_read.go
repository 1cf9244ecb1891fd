package pgas

import (
	"context"
	"maps"
	"slices"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/calls"
)

// Get returns a copy of k's value, and whether it has one. It is not collective, and works while the owner computes.
// It sees this PE's earlier writes, and all that came before a Sync.
func (m *Map[K, V]) Get(ctx context.Context, k K) (v V, ok bool, err error) {
	if err = m.err(); err == nil {
		v, ok, err = m.get(ctx, k)
	}
	return v, ok, agree.Wrap(m.team, "Map.Get", err)
}

func (m *Map[K, V]) get(ctx context.Context, k K) (v V, ok bool, err error) {
	if ctx.Err() != nil {
		return v, false, context.Cause(ctx)
	}
	hash := m.hasher.Hash(&k)
	owner := m.owner(hash)
	if _, err := m.flush(ctx, owner); err != nil {
		return v, false, err
	}
	if owner == m.me {
		return m.getOwn(hash, k)
	}
	call, err := m.startRead(ctx, owner, []K{k})
	if err != nil {
		return v, false, err
	}
	b := batch[K, V]{ops: make([]byte, 1), values: make([]V, 1)}
	err = m.finishRead(ctx, call, &b)
	return b.values[0], b.ops[0] != 0, err
}

func (m *Map[K, V]) getOwn(hash uint64, k K) (v V, ok bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.table.slots[m.table.find(hash, &k)]
	if v, ok = s.value, s.hash != 0; ok && m.values.Mutable() {
		v, _, err = m.clone(v)
	}
	return v, ok, err
}

// GetMany is [Map.Get] for any number of keys, which asks all their owners at once.
// values[i] and ok[i] are the answer for keys[i].
func (m *Map[K, V]) GetMany(ctx context.Context, keys []K) (values []V, ok []bool, err error) {
	values, ok = make([]V, len(keys)), make([]bool, len(keys))
	if err = m.err(); err == nil {
		err = m.getMany(ctx, values, ok, keys)
	}
	if err != nil {
		return nil, nil, agree.Wrap(m.team, "Map.GetMany", err)
	}
	return values, ok, nil
}

func (m *Map[K, V]) getMany(ctx context.Context, values []V, ok []bool, keys []K) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	byOwner := map[int][]int{} // places in keys
	for i := range keys {
		owner := m.owner(m.hasher.Hash(&keys[i]))
		byOwner[owner] = append(byOwner[owner], i)
	}
	type read struct {
		call   *calls.Call
		places []int
	}
	var reads []read
	var b batch[K, V]
	for owner := range maps.Keys(byOwner) { // in a random order, so that PEs do not all start at one
		if _, err := m.flush(ctx, owner); err != nil {
			return err
		}
		for places := range slices.Chunk(byOwner[owner], maxBatch) {
			b.resize(len(places))
			for i, place := range places {
				b.keys[i] = keys[place]
			}
			call, err := m.startRead(ctx, owner, b.keys)
			if err != nil {
				return err
			}
			reads = append(reads, read{call, places})
		}
	}
	for _, r := range reads {
		b.resize(len(r.places))
		if err := m.finishRead(ctx, r.call, &b); err != nil {
			return err
		}
		for i, place := range r.places {
			values[place], ok[place] = b.values[i], b.ops[i] != 0
		}
	}
	return nil
}

func (m *Map[K, V]) startRead(ctx context.Context, owner int, keys []K) (*calls.Call, error) {
	request, err := m.keys.AppendSlice(appendRequest(make([]byte, 0, 64), requestRead, len(keys)), keys)
	if err != nil {
		return nil, err
	}
	return m.calls.Start(ctx, owner, request)
}

// finishRead fills a batch of the read's size, as lookUp does.
func (m *Map[K, V]) finishRead(ctx context.Context, call *calls.Call, b *batch[K, V]) error {
	if err := call.Wait(ctx); err != nil {
		return err
	}
	defer call.Release()
	rest, err := decodeBytes(b.ops, call.Result())
	if err == nil {
		_, err = m.values.DecodeSlice(b.values, rest)
	}
	return err
}
