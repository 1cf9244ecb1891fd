package datatype

import "fmt"

// Order says which dimension of an array varies fastest in memory.
type Order uint8

// The orders. Zero is invalid.
const (
	OrderC       Order = iota + 1 // the last
	OrderFortran                  // the first
)

// Subarray returns the box of subsizes elements of old whose corner is at
// starts, in an array of the given sizes. Its bounds are the whole array's.
func Subarray(sizes, subsizes, starts []int, order Order, old *Type) (*Type, error) {
	if err := checkSubarray(sizes, subsizes, starts, order, old); err != nil {
		return nil, refuse("subarray", err)
	}
	// As the standard defines it: each dimension is a piece of a whole row of the one before.
	for i := range sizes {
		dim := i
		if order == OrderC {
			dim = len(sizes) - 1 - i
		}
		b := newBuilder()
		b.addBlock(old, b.mul(int64(starts[dim]), old.Extent()), subsizes[dim])
		b.resize(0, b.mul(int64(sizes[dim]), old.Extent()))
		var err error
		if old, err = b.finish("subarray"); err != nil {
			return nil, err
		}
	}
	return old, nil
}

func checkSubarray(sizes, subsizes, starts []int, order Order, old *Type) error {
	switch {
	case old == nil:
		return ErrType
	case order != OrderC && order != OrderFortran:
		return fmt.Errorf("%w: order %d is neither C's nor Fortran's", ErrArgument, order)
	case len(sizes) == 0 || len(subsizes) != len(sizes) || len(starts) != len(sizes):
		return fmt.Errorf("%w: %d sizes, %d subsizes and %d starts, where each of at least one dimension needs all three",
			ErrArgument, len(sizes), len(subsizes), len(starts))
	}
	for dim, size := range sizes {
		if subsizes[dim] < 1 || subsizes[dim] > size || starts[dim] < 0 || starts[dim] > size-subsizes[dim] {
			return fmt.Errorf("%w: in dimension %d, %d elements from %d are none, or not within %d",
				ErrArgument, dim, subsizes[dim], starts[dim], size)
		}
	}
	return nil
}
