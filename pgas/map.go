package pgas

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/calls"
	"github.com/farside/farside/internal/codec"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// A Map is a hash table that is spread over a team. Each key has one owner, chosen by its hash.
// Any goroutine may use it.
//
// One PE's writes to a key take effect in the order in which they were made. Those of different PEs
// interleave in any order, unless a Sync lies between them. Writes to different keys are not ordered.
type Map[K comparable, V any] struct {
	team   *shmem.Team
	me     int
	merge  func(old, v V) V // nil replaces
	hasher codec.Hasher[K]
	keys   *codec.Codec[K]
	values *codec.Codec[V]
	flat   bool // both are pointer-free
	closed atomic.Bool

	// A write waits in the buffer for its owner (map_write.go), and then travels in a batch, as a call of one
	// Serial function (map_owner.go). A read is a call of the same function, and so follows the batches before it.
	// Locks are taken in this order: a buffer's, then mu.
	calls    *calls.Func
	buffers  []atomic.Pointer[writeBuffer[K, V]] // by owner, made on first use
	timerSet atomic.Bool                         // a timer is going to send every buffer
	incoming batch[K, V]                         // the handler's own

	mu     sync.Mutex
	table  table[K, V] // the keys that this PE owns
	hashes []uint64    // of the batch that is being applied
}

const forMap subject = "a Map"

var errMapClosed = agree.Worded("the map is closed", engine.ErrClosed)

// NewMap makes an empty map. It is collective.
//
// K is a string, a number or a bool, or a struct or array of them. V is any type that package rpc can carry.
//
// merge gives a key's new value when Merge finds an old one. If it is nil, Merge replaces. It must be associative,
// because a PE merges its writes to one key before it sends them. It may change and return old. It runs on any
// goroutine, on several at once, and must not use the map.
func NewMap[K comparable, V any](t *shmem.Team, merge func(old, v V) V, opts ...Option) (*Map[K, V], error) {
	_, err := parseOptions(forMap, opts)
	m, err := newMap[K](t, merge, err)
	return m, agree.Wrap(t, "NewMap", err)
}

func newMap[K comparable, V any](t *shmem.Team, merge func(old, v V) V, unfit error) (*Map[K, V], error) {
	hasher, hashErr := codec.HasherFor[K]()
	keys, keyErr := codec.For[K]()
	values, valueErr := codec.For[V]()
	asked := fmt.Sprintf("a map from %s to %s", codec.Describe[K](), codec.Describe[V]())
	if merge == nil {
		asked += " with no merge function"
	}
	f, err := calls.Open(t, calls.Config{Name: "pgas.Map", Asked: asked, Serial: true, Private: true}, cmp.Or(unfit, hashErr, keyErr, valueErr))
	if err != nil {
		return nil, err
	}
	m := &Map[K, V]{
		team: t, me: t.MyPE(), merge: merge, hasher: hasher, keys: keys, values: values, flat: keys.Flat() && values.Flat(),
		calls: f, buffers: make([]atomic.Pointer[writeBuffer[K, V]], t.NPEs()),
		table: newTable[K, V](config.HeapHuge.Get((*engine.Pool)(t.Pool()).Settings()) != 0),
	}
	f.Handle(m.serve)
	return m, nil
}

func (m *Map[K, V]) owner(hash uint64) int { return int(hash >> 32 * uint64(len(m.buffers)) >> 32) }

// Merge stores v if k is absent, and otherwise merges it into k's value. It is not collective, and v is reusable on return.
//
// Writes are batched, and wait only while their owner is behind. A batch leaves when it is full, at a Sync or a
// Get, or after about 10 ms. The error of a write that could not be made comes out of the next Sync.
// A key that holds a NaN, a closed map or a job that has ended panics with a *shmem.Error.
func (m *Map[K, V]) Merge(k K, v V) { m.write(opMerge, k, v) }

// Set stores v as k's value. It is a write like [Map.Merge].
func (m *Map[K, V]) Set(k K, v V) { m.write(opSet, k, v) }

// Delete removes k, if it is there. It is a write like [Map.Merge].
func (m *Map[K, V]) Delete(k K) {
	var none V
	m.write(opDelete, k, none)
}

// Sync is collective. When it returns, every write that any PE made before its own Sync has taken effect.
// If any writes have failed since the last Sync, every PE gets the error of one of them.
//
// If ctx ends, Sync returns its cause at once, and no write is lost. It then fails on the other PEs too,
// unless they were about to return.
func (m *Map[K, V]) Sync(ctx context.Context) error {
	return agree.Wrap(m.team, "Map.Sync", m.sync(ctx))
}

func (m *Map[K, V]) sync(ctx context.Context) error {
	if err := m.err(); err != nil {
		return err
	}
	return m.calls.Barrier(ctx, m.complete(ctx))
}

func (m *Map[K, V]) err() error {
	if m.closed.Load() {
		return errMapClosed
	}
	return m.calls.Err()
}

// Local ranges over the entries that this PE owns, in no particular order, as they were when the loop began.
// It is not collective, and the loop may use the map. A slice, map or pointer in a value is the map's own:
// do not change it, and copy it to keep it past a later write.
func (m *Map[K, V]) Local() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if m.closed.Load() {
			agree.Panic(m.team, "Map.Local", errMapClosed)
		}
		_, _ = m.flush(context.Background(), m.me)
		m.mu.Lock()
		slots, readers := m.table.slots, m.table.readers
		*readers++
		m.mu.Unlock()
		defer func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			*readers--
		}()
		for i := range slots {
			if s := &slots[i]; s.hash != 0 && !yield(s.key, s.value) {
				return
			}
		}
	}
}

// Close is collective. It completes the writes and frees the entries. Like Sync, it reports a write that has failed.
// It comes before the team's Close, and is optional if the world is about to close.
func (m *Map[K, V]) Close() error { return agree.Wrap(m.team, "Map.Close", m.close()) }

func (m *Map[K, V]) close() error {
	if err := m.err(); err != nil {
		return err
	}
	m.flushAll()
	err := m.calls.Close()
	if m.calls.Err() != nil { // or else the PEs were not all closing it
		m.closed.Store(true)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.table = newTable[K, V](false)
	}
	return err
}
