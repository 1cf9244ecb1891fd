package shmem

import (
	"cmp"
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// find returns the symmetric memory that holds the n bytes at a local address, or nil.
func (j *job) find(address uint64, n int) (space *engine.Symmetric, offset int64) {
	if offset, ok := offsetIn(j.pool.Heap(), address, n); ok {
		return j.pool.Heap(), offset
	}
	if globals := j.pool.Adopted(); globals != nil {
		if offset, ok := offsetIn(globals, address, n); ok {
			return globals, offset
		}
	}
	return nil, 0
}

func offsetIn(space *engine.Symmetric, address uint64, n int) (int64, bool) {
	offset, size := address-space.Base(), uint64(space.Size())
	return int64(offset), offset < size && uint64(n) <= size-offset
}

// locate is find for a call that panics. arg is the name of the argument that mem came from.
func (j *job) locate(target int, arg string, mem []byte) (*engine.Symmetric, int64) {
	space, offset := j.find(sys.Address(mem), len(mem))
	if space == nil {
		j.fail(target, notSymmetric(arg, mem))
	}
	return space, offset
}

// locateWords is locate for words of that width, which must be aligned.
func (j *job) locateWords(target int, arg string, mem []byte, width int) (*engine.Symmetric, int64) {
	space, offset := j.locate(target, arg, mem)
	if address := sys.Address(mem); address&uint64(width-1) != 0 {
		j.fail(target, fmt.Errorf("%w: %s is a word of %d bytes at %#x", engine.ErrAlign, arg, width, address))
	}
	return space, offset
}

func notSymmetric(arg string, mem []byte) error {
	return fmt.Errorf("%w: %s, %d bytes at %#x, is not symmetric: get it from shmem.Alloc or shmem.New (in C, shmem_malloc) on every PE, "+
		"and pass this PE's own copy", ErrNotSymmetric, arg, len(mem), sys.Address(mem))
}

// locateElements returns where the symmetric mem is on the PE, or nil if it is empty.
// If mem is not symmetric, it panics with the likeliest reason.
func locateElements[T any](pe PE, arg string, mem []byte) (*engine.Remote, int64) {
	rank := pe.rank()
	if len(mem) == 0 {
		return nil, 0
	}
	space, offset := pe.ctx.team.job.find(sys.Address(mem), len(mem))
	if space == nil {
		pe.must(cmp.Or(apply.PointerFree[T](), notSymmetric(arg, mem)))
	}
	return space.Remote(rank), offset
}

func (pe PE) locateWord(arg string, word []byte) (*engine.Remote, int64) {
	rank := pe.rank()
	space, offset := pe.ctx.team.job.locateWords(rank, arg, word, len(word))
	return space.Remote(rank), offset
}
