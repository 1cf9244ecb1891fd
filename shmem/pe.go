package shmem

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A PE is one peer, or the caller itself, reached through one context. It is a small value that
// [Team.PE] and [Ctx.PE] make, and is valid as long as they are.
type PE struct {
	ctx   *Ctx
	index int
}

// Number returns the PE's number in the team that it came from.
func (pe PE) Number() int { return pe.index }

// Accessible reports whether the PE exists and operations can reach it.
func (pe PE) Accessible() bool {
	return pe.exists() && pe.ctx.pool.PeerErr(pe.ctx.team.group.Ranks()[pe.index]) == nil
}

// Quiet is [Ctx.Quiet] for the operations to this PE alone.
func (pe PE) Quiet() {
	if pe.exists() && pe.ctx.idle() {
		apply.Fence()
		return
	}
	rank := pe.rank()
	pe.must(pe.ctx.stream.flush(rank))
}

// Fence is [Ctx.Fence] for the operations to this PE alone.
func (pe PE) Fence() {
	if pe.exists() && pe.ctx.idle() {
		apply.Fence()
		return
	}
	rank := pe.rank()
	pe.must(pe.ctx.stream.fence(rank))
}

// AddrAccessible reports whether s is symmetric memory that operations can reach on pe.
// An empty slice stands for the address at which it starts.
func AddrAccessible[T any](pe PE, s []T) bool {
	if !pe.Accessible() {
		return false
	}
	mem := apply.Bytes(s)
	space, _ := pe.ctx.team.job.find(sys.Address(mem), len(mem))
	return space != nil
}

// Ptr returns pe's copy of the symmetric s, for plain loads and stores. It returns nil if s is empty,
// or pe is not in [Team.Shared]. A PE that sleeps in a wait sees a plain store within the setting wait.recheck.
func Ptr[T any](pe PE, s []T) []T {
	mem := apply.Bytes(s)
	r, offset := locateElements[T](pe, "s", mem)
	if r == nil {
		return nil
	}
	if r.Rank == pe.ctx.pool.Rank() {
		return s[:len(s):len(s)]
	}
	mapped, err := r.Map(offset, int64(len(mem)))
	if pe.must(err); mapped != nil {
		check.Of(pe.ctx.pool).Mapping(r.Rank)
	}
	return apply.Slice[T](mapped)
}

// exists reports whether the context is open and has such a PE.
func (pe PE) exists() bool { return uint64(pe.index) < pe.ctx.reach.Load() }

// rank returns the PE's number in the world, or panics. Every slow path starts with it.
func (pe PE) rank() int {
	if !pe.exists() {
		pe.ctx.mustBeOpen()
		pe.ctx.team.job.fail(noPE, noSuchPE(pe.index, len(pe.ctx.peers)))
	}
	pe.ctx.peers[pe.index].learn()
	return pe.ctx.team.group.Ranks()[pe.index]
}

func (pe PE) must(err error) {
	if err != nil {
		pe.ctx.team.job.fail(pe.rank(), err)
	}
}

func (pe PE) context() *engine.Context { return pe.ctx.stream.ctx }
