package datatype

import "fmt"

// Contiguous returns count consecutive elements of old.
func Contiguous(count int, old *Type) (*Type, error) {
	if old == nil {
		return nil, refuse("contiguous", ErrType)
	}
	b := newBuilder()
	b.addBlock(old, 0, count)
	return b.finish("contiguous")
}

// Vector returns count blocks of blockLen elements of old, whose starts are stride elements apart.
func Vector(count, blockLen, stride int, old *Type) (*Type, error) {
	if old == nil {
		return nil, refuse("vector", ErrType)
	}
	return vector("vector", count, blockLen, int64(stride), old.Extent(), old)
}

// HVector is [Vector] with the stride in bytes.
func HVector(count, blockLen int, stride int64, old *Type) (*Type, error) {
	return vector("hvector", count, blockLen, stride, 1, old)
}

func vector(constructor string, count, blockLen int, stride, unit int64, old *Type) (*Type, error) {
	if old == nil {
		return nil, refuse(constructor, ErrType)
	}
	if count == 0 {
		blockLen = min(blockLen, 0) // a block that is never used cannot be too large
	}
	inner := newBuilder()
	inner.addBlock(old, 0, blockLen)
	oneBlock, err := inner.finish(constructor)
	if err != nil {
		return nil, err
	}
	b := newBuilder()
	b.addStrided(oneBlock, 0, count, b.mul(stride, unit))
	return b.finish(constructor)
}

// Indexed returns blocks of blockLens[i] elements of old, each starting displacements[i] elements in.
func Indexed(blockLens, displacements []int, old *Type) (*Type, error) {
	if err := sameLength("indexed", "block lengths", len(blockLens), len(displacements)); err != nil {
		return nil, err
	}
	return indexed("indexed", func(i int) int { return blockLens[i] }, displacements, (*Type).Extent, old)
}

// HIndexed is [Indexed] with the displacements in bytes.
func HIndexed(blockLens []int, displacements []int64, old *Type) (*Type, error) {
	if err := sameLength("hindexed", "block lengths", len(blockLens), len(displacements)); err != nil {
		return nil, err
	}
	return indexed("hindexed", func(i int) int { return blockLens[i] }, displacements, oneByte, old)
}

// IndexedBlock is [Indexed] with one length for every block.
func IndexedBlock(blockLen int, displacements []int, old *Type) (*Type, error) {
	return indexed("indexed-block", func(int) int { return blockLen }, displacements, (*Type).Extent, old)
}

// HIndexedBlock is [IndexedBlock] with the displacements in bytes.
func HIndexedBlock(blockLen int, displacements []int64, old *Type) (*Type, error) {
	return indexed("hindexed-block", func(int) int { return blockLen }, displacements, oneByte, old)
}

func oneByte(*Type) int64 { return 1 }

func indexed[D int | int64](constructor string, blockLen func(i int) int, displacements []D, unit func(*Type) int64, old *Type) (*Type, error) {
	if old == nil {
		return nil, refuse(constructor, ErrType)
	}
	b := newBuilder()
	b.t.basic = old.basic
	for i, d := range displacements {
		if b.addBlock(old, b.mul(int64(d), unit(old)), blockLen(i)); b.failed() {
			return nil, refuseBlock(constructor, i, b.err)
		}
	}
	return b.finish(constructor)
}

// Struct returns blocks of blockLens[i] elements of types[i], each starting displacements[i] bytes in.
func Struct(blockLens []int, displacements []int64, types []*Type) (*Type, error) {
	if err := sameLength("struct", "block lengths", len(blockLens), len(displacements)); err != nil {
		return nil, err
	}
	if err := sameLength("struct", "types", len(types), len(displacements)); err != nil {
		return nil, err
	}
	b := newBuilder()
	for i, old := range types {
		if old == nil {
			return nil, refuseBlock("struct", i, ErrType)
		}
		if b.addBlock(old, displacements[i], blockLens[i]); b.failed() {
			return nil, refuseBlock("struct", i, b.err)
		}
	}
	return b.finish("struct")
}

// Resized returns old with the given lower bound and extent. In a type derived
// from it, only bounds that were set this way count, and there is no padding.
func Resized(old *Type, lb, extent int64) (*Type, error) {
	if old == nil {
		return nil, refuse("resized", ErrType)
	}
	b := newBuilder()
	b.addBlock(old, 0, 1)
	b.resize(lb, extent)
	return b.finish("resized")
}

func sameLength(constructor, what string, n, displacements int) error {
	if n != displacements {
		return refuse(constructor, fmt.Errorf("%w: %d %s for %d displacements", ErrArgument, n, what, displacements))
	}
	return nil
}

func refuseBlock(constructor string, i int, cause error) error {
	return refuse(constructor, fmt.Errorf("block %d: %w", i, cause))
}
