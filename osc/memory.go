package osc

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
)

// AllocMem returns n zeroed elements that ranks on this host can map, so that a created or dynamic
// window over them has the speed of an allocated one. It is local, and takes [Align].
// Its pages are committed as they are touched, since programs take far more of it than they use.
// The memory is valid until FreeMem, or until the communicator from Init closes.
func AllocMem[T any](c *Comm, n int, opts ...Option) ([]T, error) {
	h, badInfo := hints(nil).with(opts, false)
	size, err := sizeOf[T](n)
	if err = cmp.Or(err, badInfo); err != nil || size == 0 {
		return nil, failed("AllocMem", c.rank, err)
	}
	mem, err := c.session.alloc(size, h.alignment())
	return apply.Slice[T](mem), failed("AllocMem", c.rank, err)
}

// FreeMem gives back memory from [AllocMem], which no window may still cover. It is local.
func FreeMem[T any](c *Comm, s []T) error {
	if cap(s) == 0 {
		return nil
	}
	return failed("FreeMem", c.rank, c.session.free(apply.Bytes(s[:1])))
}

func (s *session) alloc(size, alignment int64) ([]byte, error) {
	if s.closed.Load() {
		return nil, errCommClosed
	}
	if err := s.world.pool.Start(); err != nil {
		return nil, err
	}
	mem, err := s.world.pool.Alloc(size, alignment)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.blocks[sys.Address(mem)] = mem
	}
	return mem, err
}

func (s *session) free(mem []byte) error {
	if s.closed.Load() {
		return errCommClosed
	}
	s.mu.Lock()
	_, live := s.blocks[sys.Address(mem)]
	delete(s.blocks, sys.Address(mem))
	s.mu.Unlock()
	if !live {
		return faultf(ErrBase, "the slice does not start a live allocation of AllocMem")
	}
	return s.world.pool.Free(mem)
}

// freeAll gives back what is left, once no window covers it.
func (s *session) freeAll() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, mem := range s.blocks {
		err = cmp.Or(err, s.world.pool.Free(mem))
	}
	clear(s.blocks)
	return err
}
