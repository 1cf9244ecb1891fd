package convey

import (
	"context"
	"fmt"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// At names an element of an [Array]: a PE of the team, and an index in that PE's part.
type At struct{ PE, Index int }

// An Array aggregates updates and reads of scattered elements of a distributed array.
// The owner of an element applies them, so they need no atomics, and an update may be any function.
// Its methods are collective, and fail as [Conveyor.Exchange] does. A place outside the array is wpool.ErrRange.
type Array[T any] struct {
	local    []T
	conveyor *Conveyor[element[T]]
}

// An element is an update if its index is not negative, and otherwise a reply or a request.
type element[T any] struct {
	index int
	value T
}

const reply = -1

// request turns an index into that of a request, and back.
func request(index int) int { return -2 - index }

var errMixedCalls = &textError{"some PEs called Update and others Gather", shmem.ErrMismatch}

// NewArray makes an array whose part on this PE is local: usually a slice from [shmem.Alloc],
// though any memory and any length will do. It is collective.
func NewArray[T any](t *shmem.Team, local []T, opts ...Option) (*Array[T], error) {
	c, err := New[element[T]](t, opts...)
	if err != nil {
		return nil, err
	}
	return &Array[T]{local, c}, nil
}

// Update replaces the element at[i] with combine(element, values[i]), for every i. One PE's updates
// of an element are applied in order. The owner's combine is used, and nil means to store the value.
// An index outside its part is an error, after which some updates may have been applied.
// values must not overlap the array. Every PE's updates have been applied when it returns nil.
func (a *Array[T]) Update(ctx context.Context, at []At, values []T, combine func(old, value T) T) error {
	if combine == nil {
		combine = func(_, value T) T { return value }
	}
	return a.conveyor.Exchange(ctx, func(s *Sender[element[T]]) error {
		if err := a.check(at, len(values)); err != nil {
			return err
		}
		for i, place := range at {
			s.Send(place.PE, element[T]{place.Index, values[i]})
		}
		return nil
	}, func(_ *Sender[element[T]], from int, batch []element[T]) error {
		local := a.local
		for _, e := range batch {
			if uint(e.index) >= uint(len(local)) {
				return a.refusal(from, e.index)
			}
			local[e.index] = combine(local[e.index], e.value)
		}
		return nil
	})
}

// Gather sets dst[i] to the element at[i], for every i. dst must not overlap the array.
func (a *Array[T]) Gather(ctx context.Context, dst []T, at []At) error {
	// A PE replies in the order of the requests, so replies need not say where they belong:
	// first[pe] is the place in dst of its next one, and next[i] that of the one after dst[i].
	first, next := make([]int, a.conveyor.peState.pes), make([]int, len(at))
	return a.conveyor.Exchange(ctx, func(s *Sender[element[T]]) error {
		if err := a.check(at, len(dst)); err != nil {
			return err
		}
		for i := len(at) - 1; i >= 0; i-- {
			next[i], first[at[i].PE] = first[at[i].PE], i
		}
		for _, place := range at {
			s.Send(place.PE, element[T]{index: request(place.Index)})
		}
		return nil
	}, func(s *Sender[element[T]], from int, batch []element[T]) error {
		for _, e := range batch {
			switch index := request(e.index); {
			case e.index == reply:
				i := first[from]
				dst[i], first[from] = e.value, next[i]
			case uint(index) < uint(len(a.local)):
				s.Send(from, element[T]{reply, a.local[index]})
			default:
				return a.refusal(from, index)
			}
		}
		return nil
	})
}

// check refuses what the origin can see to be wrong.
func (a *Array[T]) check(at []At, values int) error {
	if len(at) != values {
		return invalid("%d places for %d values", len(at), values)
	}
	pes := a.conveyor.peState.pes
	for i, place := range at {
		if uint(place.PE) >= uint(pes) || place.Index < 0 || request(place.Index) >= 0 {
			return fmt.Errorf("%w: at[%d] is index %d on PE %d, in a team of %d", engine.ErrRange, i, place.Index, place.PE, pes)
		}
	}
	return nil
}

func (a *Array[T]) refusal(from, index int) error {
	if index < 0 {
		return errMixedCalls
	}
	return fmt.Errorf("%w: PE %d named index %d, of %d elements", engine.ErrRange, from, index, len(a.local))
}

// Close frees the array's conveyor, and leaves its elements alone. It is collective.
func (a *Array[T]) Close() error { return a.conveyor.Close() }
