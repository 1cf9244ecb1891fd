package shmem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// An allocation is a live block of the heap, or the wish for one.
type allocation struct {
	mem                 []byte
	bytes, align, hints int
}

func (t *Team) checkWorld() error {
	if t != t.job.world {
		return invalid("symmetric memory belongs to the world, not to another team")
	}
	return t.check()
}

// onHeap runs a collective on the heap, after a quiet.
func (t *Team) onHeap(f func(*job) error) error {
	j := t.job
	if err := t.checkWorld(); err != nil {
		return err
	}
	if !j.heapMu.TryLock() {
		return fmt.Errorf("%w: another goroutine is allocating or freeing", ErrBusy)
	}
	defer j.heapMu.Unlock()
	if err := j.stream.flush(engine.AllRanks); err != nil {
		return err
	}
	return f(j)
}

// allocate fills in a.mem on every PE or on none. They must agree on also too.
func (j *job) allocate(a *allocation, also int, mine error) error {
	var mem []byte
	if mine == nil {
		mem, mine = j.pool.HeapAlloc(int64(a.bytes), int64(a.align))
	}
	if mine == nil && a.hints&hintAtomics != 0 {
		mine = j.pool.HintNICAtomics(mem)
	}
	if err := j.world.group.Agree(coll.Alloc, digest(0, a.bytes, a.align, a.hints, j.offsetOf(mem), also), mine); err != nil {
		if mem != nil {
			_ = j.pool.HeapFree(mem) // it fails only if the pool has closed
		}
		if errors.Is(err, ErrMismatch) {
			err = fmt.Errorf("%w; this PE asked for %d bytes", err, a.bytes)
		}
		return err
	}
	j.pool.PreferHuge(mem)
	if j.blocks == nil {
		j.blocks = map[*byte]*allocation{}
	}
	a.mem, j.blocks[&mem[0]] = mem, a
	j.log.Debug("allocated", "bytes", a.bytes, "offset", j.offsetOf(mem))
	return nil
}

func (j *job) reallocate(mem []byte, want *allocation, mine error) error {
	old, err := j.blockAt(mem)
	if err == nil {
		want.align, want.hints = old.align, old.hints
	}
	if err := j.allocate(want, j.offsetOf(mem), cmp.Or(err, mine)); err != nil {
		return err
	}
	apply.Copy(want.mem, old.mem[:min(old.bytes, want.bytes)])
	return j.release(old)
}

func (t *Team) free(mem []byte) error {
	if len(mem) == 0 {
		return t.checkWorld()
	}
	return t.onHeap(func(j *job) error {
		block, mine := j.blockAt(mem)
		if err := t.group.Agree(coll.Free, uint64(j.offsetOf(mem)), mine); err != nil {
			return err
		}
		return j.release(block)
	})
}

// release frees blocks that no PE's program uses any more. Abandoned waits for their locks may
// still be passing those on, which is why the PEs meet once more.
func (j *job) release(blocks ...*allocation) error {
	for _, block := range blocks {
		j.locks.Forget(block.mem)
	}
	err := j.stream.flush(engine.AllRanks)
	if err == nil {
		err = j.world.group.Barrier(coll.Free)
	}
	for i := 0; i < len(blocks) && err == nil; i++ {
		mem := blocks[i].mem
		delete(j.blocks, &mem[0])
		j.log.Debug("freed", "bytes", len(mem), "offset", j.offsetOf(mem))
		err = j.pool.HeapFree(mem)
	}
	return err
}

// freeAll empties the heap, since the pool may outlive the world. The PEs have met.
func (j *job) freeAll() error {
	j.heapMu.Lock()
	defer j.heapMu.Unlock()
	if len(j.blocks) == 0 {
		return nil
	}
	return j.release(slices.Collect(maps.Values(j.blocks))...)
}

func (j *job) blockAt(mem []byte) (*allocation, error) {
	if block := j.blocks[&mem[0]]; block != nil {
		return block, nil
	}
	return nil, fmt.Errorf("%w: no live allocation starts at %#x", ErrNotSymmetric, sys.Address(mem))
}

func (j *job) offsetOf(mem []byte) int { return int(sys.Address(mem) - j.pool.Heap().Base()) }
