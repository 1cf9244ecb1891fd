package pgas

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"sync"
	"time"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/calls"
)

// A writeBuffer holds this PE's writes for one owner. Its lock is held while a batch leaves, which keeps them in order,
// but never while waiting for credit, which a reader must be able to give up.
type writeBuffer[K comparable, V any] struct {
	owner int
	limit int // of the writes in a batch

	mu sync.Mutex
	batch[K, V]
	// latest has the place of the last write whose key has that hash. It is never cleared: if a place holds the
	// key, that write set it, and any later write of the key would have set it again.
	latest []uint16
	// Looking there is a third of a write's time. So when a full batch has combined few writes, the next few do not look.
	combined, skipped int

	bytes   int // that the writes take, if the types are not pointer-free
	encoded []byte
	// The owner has applied the first confirmed of the batches that were sent.
	sent, confirmed uint64
}

const (
	// batchBytes is about what a batch takes when it leaves.
	batchBytes = 64 << 10
	// flushAfter is how long a write waits for others to be merged with it, and to travel with it.
	flushAfter = 10 * time.Millisecond
	// If fewer than one write in fewCombined was combined, skippedBatches follow in which none is.
	fewCombined, skippedBatches = 16, 15
)

func (m *Map[K, V]) newBuffer(owner int) *writeBuffer[K, V] {
	var k K
	var v V
	limit := min(max(64*maxBatch/len(m.buffers), 256), maxBatch) // in a large team, so that all buffers stay small
	limit = max(min(limit, batchBytes/(1+m.keys.Size(&k)+m.values.Size(&v))), 2)
	b := &writeBuffer[K, V]{owner: owner, limit: limit, latest: make([]uint16, 2<<bits.Len(uint(limit-1)))}
	b.resize(limit)
	m.empty(&b.batch)
	m.buffers[owner].CompareAndSwap(nil, b)
	return m.buffers[owner].Load()
}

// write is put for a value that is still the caller's.
func (m *Map[K, V]) write(op byte, k K, v V) {
	if m.flat {
		m.put(op, k, v, 0)
	} else if v, size, ok := m.takeOver(op, k, v); ok {
		m.put(op, k, v, size)
	}
}

// put makes a write that takes size bytes, which need not be counted if the types are pointer-free.
func (m *Map[K, V]) put(op byte, k K, v V, size int) {
	hash := m.hasher.Hash(&k)
	if hash == 0 || m.closed.Load() {
		m.refuse(op, cmp.Or(m.err(), agree.Invalid("the key holds a NaN, which equals nothing")))
	}
	b := m.buffers[m.owner(hash)].Load()
	if b == nil {
		b = m.newBuffer(m.owner(hash))
	}
	b.mu.Lock()
	n, earlier := len(b.keys), -1
	if b.skipped == 0 {
		latest := &b.latest[hash>>1&uint64(len(b.latest)-1)]
		// The key is compared first: whether the place is in use is a toss-up, which the processor would mispredict.
		if earlier = int(*latest); b.keys[:b.limit][earlier] != k || earlier >= n {
			earlier, *latest = -1, uint16(n)
		}
	}
	if earlier < 0 {
		b.ops, b.keys, b.values = b.ops[:n+1], b.keys[:n+1], b.values[:n+1]
		b.ops[n], b.keys[n], b.values[n] = op, k, v
		if n > 0 && n+1 < b.limit && b.bytes+size < batchBytes {
			b.bytes += size
			b.mu.Unlock()
			return
		}
	}
	if m.finishPut(b, earlier, op, v, size) {
		_ = m.awaitCredit(context.Background(), b)
		if err := m.calls.Err(); err != nil {
			m.refuse(op, err)
		}
		m.calls.Help()
	}
}

func (m *Map[K, V]) refuse(op byte, err error) {
	agree.Panic(m.team, [...]string{opMerge: "Map.Merge", opSet: "Map.Set", opDelete: "Map.Delete"}[op], err)
}

// maxEntry bounds an encoded key and its value, in one write.
const maxEntry = 64 << 20

// takeOver returns a value that the caller cannot change any more, and the size of the write.
func (m *Map[K, V]) takeOver(op byte, k K, v V) (_ V, size int, ok bool) {
	keySize, valueSize := m.keys.Size(&k), m.values.Size(&v)
	var err error
	if m.values.Mutable() && op != opDelete && valueSize <= maxEntry {
		v, valueSize, err = m.clone(v)
	}
	if size = keySize + valueSize; size > maxEntry {
		err = agree.Invalid("a key and value of %d bytes are over the limit of %d (64 MiB)", size, maxEntry)
	}
	if err != nil {
		m.calls.Fail(fmt.Errorf("a write on PE %d: %w", m.me, err))
	}
	return v, size, err == nil
}

// clone takes a value, so that only its own copy escapes.
func (m *Map[K, V]) clone(v V) (_ V, size int, err error) {
	size, err = m.values.Clone(&v)
	return v, size, err
}

// finishPut unlocks a buffer after a write that is its first, fills it, or is to be combined with an earlier one of
// its key. It reports whether the batch has left.
func (m *Map[K, V]) finishPut(b *writeBuffer[K, V], earlier int, op byte, v V, size int) (left bool) {
	defer b.mu.Unlock() // merge may panic
	if earlier >= 0 {
		m.combine(&b.ops[earlier], &b.values[earlier], op, v)
		if b.combined++; m.values.Flat() {
			return false
		}
	} else if len(b.keys) == 1 {
		m.setTimer()
	}
	if b.bytes += size; len(b.keys) < b.limit && b.bytes < batchBytes {
		return false
	}
	m.send(b)
	return true
}

// combine turns a write into one that does what it and the next would.
func (m *Map[K, V]) combine(op *byte, value *V, nextOp byte, next V) {
	switch {
	case nextOp != opMerge:
		*op, *value = nextOp, next
	case *op == opDelete || m.merge == nil:
		*op, *value = opSet, next
	default:
		*value = m.merge(*value, next)
	}
}

func (m *Map[K, V]) setTimer() {
	if !m.timerSet.Load() && !m.timerSet.Swap(true) {
		time.AfterFunc(flushAfter, func() {
			m.timerSet.Store(false) // first, so that a write which this misses sets another
			m.flushAll()
		})
	}
}

// send empties a buffer, under its lock.
func (m *Map[K, V]) send(b *writeBuffer[K, V]) {
	defer m.renew(b)
	var err error
	if b.owner == m.me {
		err = m.apply(&b.batch)
	} else {
		b.encoded = append(appendRequest(b.encoded[:0], requestWrite, len(b.ops)), b.ops...)
		if b.encoded, err = m.appendEntries(b.encoded, &b.batch); err == nil {
			err = m.calls.PostAhead(b.owner, b.encoded)
		}
		if b.sent++; cap(b.encoded) > 4*batchBytes {
			b.encoded = nil
		}
	}
	if err != nil {
		m.calls.Fail(fmt.Errorf("writes from PE %d to PE %d: %w", m.me, b.owner, err))
	}
}

// renew readies a buffer for its next batch.
func (m *Map[K, V]) renew(b *writeBuffer[K, V]) {
	if b.skipped > 0 {
		b.skipped--
	} else if len(b.keys) == b.limit && b.combined < b.limit/fewCombined {
		b.skipped = skippedBatches
	}
	m.empty(&b.batch)
	b.bytes, b.combined = 0, 0
}

// awaitCredit waits for the owner's handler, which waits for nobody. It fails only if ctx ends: the next batch meets any other error.
func (m *Map[K, V]) awaitCredit(ctx context.Context, b *writeBuffer[K, V]) error {
	if b.owner != m.me && m.calls.AwaitCredit(ctx, b.owner) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (b *writeBuffer[K, V]) isEmpty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.keys) == 0
}

// flush sends what waits for an owner. It returns how many batches were sent to it, or 0 if all are confirmed.
func (m *Map[K, V]) flush(ctx context.Context, owner int) (sent uint64, err error) {
	b := m.buffers[owner].Load()
	if b == nil {
		return 0, nil
	}
	if !b.isEmpty() {
		if err := m.awaitCredit(ctx, b); err != nil {
			return 0, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.keys) > 0 {
		m.send(b)
	}
	if b.sent == b.confirmed {
		return 0, nil
	}
	return b.sent, nil
}

// inTurn returns the i-th owner that this PE deals with. PEs start at different ones, and end with themselves.
func (m *Map[K, V]) inTurn(i int) int { return (m.me + 1 + i) % len(m.buffers) }

func (m *Map[K, V]) flushAll() {
	for i := range m.buffers {
		_, _ = m.flush(context.Background(), m.inTurn(i))
	}
}

// complete returns once this PE's writes are in. A read of no keys follows them to each owner.
func (m *Map[K, V]) complete(ctx context.Context) error {
	type receipt struct {
		*calls.Call
		buffer *writeBuffer[K, V]
		sent   uint64
	}
	var receipts []receipt
	for i := range m.buffers {
		owner := m.inTurn(i)
		sent, err := m.flush(ctx, owner)
		if err != nil {
			return err
		}
		if sent != 0 {
			call, err := m.startRead(ctx, owner, nil)
			if err != nil {
				return err
			}
			receipts = append(receipts, receipt{call, m.buffers[owner].Load(), sent})
		}
	}
	for _, r := range receipts {
		if err := r.Wait(ctx); err != nil {
			return err
		}
		r.Release()
		r.buffer.mu.Lock()
		r.buffer.confirmed = max(r.buffer.confirmed, r.sent)
		r.buffer.mu.Unlock()
	}
	return nil
}
