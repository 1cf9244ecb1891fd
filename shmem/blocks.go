package shmem

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// The heap stays symmetric because every PE makes the same calls on its own allocator, and undoes one
// that failed on another. Each call holds the world from its first step to its last:
//
//   - To allocate, each PE takes a block, and all agree on the arguments, the offset and the outcome.
//   - To free, each completes its contexts, and all agree on the block. Abandoned waits for locks in it
//     may still be passing those on, so each completes these too, and all synchronize once more.
//   - A block is zeroed when it is freed, but a put through a slice that was kept can still land in it.
//     So where a new block may reuse freed memory, each PE completes its contexts before the agreement,
//     after which no such put is under way. Each then zeroes the block again, and all synchronize once
//     more, so that nobody's zeroing erases a put to the new block.

// An allocation is a live block of the heap, or the arguments for one.
type allocation struct {
	mem                 []byte
	bytes, align, hints int
	element             coll.Element
	replaces            int // the offset of the block that Realloc was given, or noBlock
}

const noBlock = -1

// describe continues "an allocation".
func (a *allocation) describe() string {
	text := fmt.Sprintf("of %d bytes", a.bytes)
	if a.align != 0 {
		text += fmt.Sprintf(" aligned to %d", a.align)
	}
	if a.hints&hintAtomics != 0 {
		text += " for atomics"
	}
	if a.hints&hintSignal != 0 {
		text += " for signals"
	}
	if a.replaces != noBlock {
		text += fmt.Sprintf(" in place of heap+%#x", a.replaces)
	}
	return text
}

// A heap is the job while one goroutine holds the world, which guards job.blocks and library.freedEnd.
type heap struct {
	*job
	held *coll.Held
}

func (t *Team) checkWorld() error {
	if t != t.job.world {
		return invalid("symmetric memory belongs to the world, not to another team")
	}
	return t.check()
}

// onHeap runs a collective on the heap.
func (t *Team) onHeap(f func(heap) error) error {
	if err := t.checkWorld(); err != nil {
		return err
	}
	return t.group.Hold(func(held *coll.Held) error { return f(heap{t.job, held}) })
}

// allocate fills in a.mem on every PE or on none.
func (h heap) allocate(a *allocation, mine error) (err error) {
	var mem []byte
	if mine == nil {
		mem, mine = h.take(a)
	}
	defer func() {
		if err != nil && mem != nil {
			_ = h.pool.HeapFree(mem) // it fails only if the pool has closed
		}
	}()
	offset := h.offsetOf(mem)
	reused := mem != nil && offset < h.library.freedEnd
	if err := h.complete(reused || a.replaces != noBlock); err != nil {
		return err
	}
	args := coll.Arguments{Digest: coll.Digest(0, a.bytes, a.align, a.hints, a.replaces, offset), Element: a.element, Describe: a.describe}
	if err := h.held.AgreeOn(coll.Alloc, args, mine); err != nil {
		return err
	}
	if reused {
		// Freeing zeroes a block without committing its pages, and the allocator then gives the same one.
		if mine = h.pool.HeapFree(mem); mine == nil {
			mem, mine = h.take(a)
		}
		if err := h.held.Agree(coll.Alloc, uint64(h.offsetOf(mem)), mine); err != nil {
			return err
		}
	}
	h.pool.PreferHuge(mem)
	if h.blocks == nil {
		h.blocks = map[*byte]*allocation{}
	}
	a.mem, h.blocks[&mem[0]] = mem, a
	h.log.Debug("allocated", "bytes", a.bytes, "offset", h.offsetOf(mem))
	return nil
}

// take is this PE's part of an allocation. A block that comes with an error must still be freed.
func (h heap) take(a *allocation) ([]byte, error) {
	mem, err := h.pool.HeapAlloc(int64(a.bytes), int64(a.align))
	if err == nil && a.hints&hintAtomics != 0 {
		err = h.pool.HintNICAtomics(mem)
	}
	return mem, err
}

// complete is a quiet on the default context, or on every context of every team.
func (h heap) complete(everyContext bool) error {
	err := h.stream.flush(engine.AllRanks)
	if !everyContext {
		return err
	}
	h.mu.Lock()
	teams := append(slices.Collect(maps.Keys(h.teams)), h.world)
	h.mu.Unlock()
	for _, t := range teams {
		t.mu.Lock()
		contexts := slices.Collect(maps.Keys(t.contexts))
		t.mu.Unlock()
		for _, c := range contexts {
			err = cmp.Or(err, c.stream.flush(engine.AllRanks))
		}
	}
	return err
}

func (h heap) reallocate(mem []byte, want *allocation, mine error) error {
	old, err := h.blockAt(mem)
	if err == nil {
		want.align, want.hints, want.replaces = old.align, old.hints, h.offsetOf(mem)
	}
	if err := h.allocate(want, cmp.Or(err, mine)); err != nil {
		return err
	}
	apply.Copy(want.mem, old.mem[:min(old.bytes, want.bytes)])
	return h.release(old)
}

func (t *Team) free(mem []byte) error {
	if len(mem) == 0 {
		return t.checkWorld()
	}
	return t.onHeap(func(h heap) error {
		if err := h.complete(true); err != nil {
			return err
		}
		block, mine := h.blockAt(mem)
		offset := h.offsetOf(mem)
		args := coll.Arguments{Digest: uint64(offset), Describe: func() string { return fmt.Sprintf("of %d bytes at heap+%#x", block.bytes, offset) }}
		if err := h.held.AgreeOn(coll.Free, args, mine); err != nil {
			return err
		}
		return h.release(block)
	})
}

// release frees blocks that no PE's program uses any more.
func (h heap) release(blocks ...*allocation) error {
	for _, block := range blocks {
		h.locks.Forget(block.mem)
	}
	err := h.complete(false)
	if err == nil {
		err = h.held.Agree(coll.Free, 0, nil)
	}
	for i := 0; i < len(blocks) && err == nil; i++ {
		mem := blocks[i].mem
		delete(h.blocks, &mem[0])
		h.library.freedEnd = max(h.library.freedEnd, h.offsetOf(mem)+len(mem))
		h.log.Debug("freed", "bytes", len(mem), "offset", h.offsetOf(mem))
		err = h.pool.HeapFree(mem)
	}
	return err
}

// freeAll empties the heap, since the pool may outlive the world. The PEs have synchronized.
func (j *job) freeAll() error {
	if len(j.blocks) == 0 {
		return nil
	}
	return j.world.group.Hold(func(held *coll.Held) error {
		return heap{j, held}.release(slices.Collect(maps.Values(j.blocks))...)
	})
}

func (j *job) blockAt(mem []byte) (*allocation, error) {
	if block := j.blocks[&mem[0]]; block != nil {
		return block, nil
	}
	return nil, fmt.Errorf("%w: no live allocation starts at %#x", ErrNotSymmetric, sys.Address(mem))
}

func (j *job) offsetOf(mem []byte) int { return int(sys.Address(mem) - j.pool.Heap().Base()) }
