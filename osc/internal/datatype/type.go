// Package datatype implements the datatypes of MPI 4.1, section 5.1.
//
// The standard defines a datatype by its type map, a sequence of basic types
// at displacements. A [Type] keeps the displacements as compact runs and the
// sequence as a hash, so that its cost follows how irregular it is and not how
// large. Several elements of a Type lie one extent apart, starting at offset 0.
package datatype

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/apply"
)

// Every error of this package wraps one of these, or [apply.ErrPointers].
var (
	ErrCount       = errors.New("negative count")
	ErrType        = errors.New("nil datatype")
	ErrArgument    = errors.New("invalid datatype argument")
	ErrOverflow    = errors.New("a datatype's size, extent and displacements must be less than 2^62 bytes")
	ErrTooManyRuns = errors.New("layout is too irregular")
)

// A Type is an MPI datatype. It is immutable, and safe for concurrent use.
type Type struct {
	size int64
	// scalarSize is size in a predefined type that is no pair, and otherwise 0.
	scalarSize int64

	bounds interval // from lb to ub, which is the lesser if the extent is negative
	data   interval // the true bounds
	align  int64    // the strictest alignment among the basic types
	sticky bool     // bounds were set by Resized, here or in a component

	basic apply.Type
	sig   *signature
	runs  []apply.Run // the data of one element, in type-map order
	// padded is runs with the padding inside each pair, if basic has any, and otherwise nil.
	padded []apply.Run

	overlap overlapCache
}

// Size returns the number of bytes of data in one element.
func (t *Type) Size() int64 { return t.size }

// ScalarSize returns the size of a predefined number, Bool or Byte, and 0 for any other type.
func (t *Type) ScalarSize() int64 { return t.scalarSize }

// LB returns the lower bound.
func (t *Type) LB() int64 { return t.bounds.lo }

// Extent returns the distance from one element to the next, which [Resized] can make negative.
func (t *Type) Extent() int64 { return t.bounds.length() }

// TrueLB returns the offset of the lowest byte of data, or 0 if there is none.
func (t *Type) TrueLB() int64 { return t.data.lo }

// TrueExtent returns the length of the least range that holds one element's data.
func (t *Type) TrueExtent() int64 { return t.data.length() }

// Basic returns the one predefined type that t was built from, as accumulates
// require, or 0 if there are several. A pair counts as one.
func (t *Type) Basic() apply.Type { return t.basic }

// Span returns the least range [lo, hi) that holds the data of count elements,
// and the size of that data, in constant time. All are zero if there is none.
func (t *Type) Span(count int) (lo, hi, bytes int64, err error) {
	if count < 0 {
		return 0, 0, 0, fmt.Errorf("%w: %d elements", ErrCount, count)
	}
	if count == 0 || t.size == 0 {
		return 0, 0, 0, nil
	}
	var c checked
	span := c.sweep(t.data, 0, int64(count), t.Extent())
	bytes = c.mul(t.size, int64(count))
	if c.overflow {
		return 0, 0, 0, fmt.Errorf("%d elements of extent %d: %w", count, t.Extent(), ErrOverflow)
	}
	return span.lo, span.hi, bytes, nil
}

// IsContiguous reports whether the data of count elements is one block, in
// order. That block, which may be empty, is then the range that Span returns.
func (t *Type) IsContiguous(count int) bool {
	return count == 0 || t.size == 0 ||
		len(t.runs) == 1 && t.runs[0].Count == 1 && (count == 1 || t.size == t.Extent())
}

// AppendRuns appends to dst the layout of the data of count elements. It
// allocates only if dst lacks room. It fails as Span does, or at [MaxRuns].
func (t *Type) AppendRuns(dst []apply.Run, count int) ([]apply.Run, error) {
	return t.appendLayout(dst, t.runs, count)
}

// AppendElementRuns is AppendRuns for the target of an accumulate: its blocks
// hold whole elements of Basic, trimmed. The two differ only if that is a pair
// with padding between its fields, which is then included.
func (t *Type) AppendElementRuns(dst []apply.Run, count int) ([]apply.Run, error) {
	if t.padded == nil {
		return t.AppendRuns(dst, count)
	}
	return t.appendLayout(dst, t.padded, count)
}

func (t *Type) appendLayout(dst, element []apply.Run, count int) ([]apply.Run, error) {
	if _, _, bytes, err := t.Span(count); bytes == 0 {
		return dst, err
	}
	// Building in dst's spare room keeps its own runs from being merged.
	runs, err := appendRepeated(dst[len(dst):], element, 0, int64(count), t.Extent())
	if len(dst) == 0 {
		return runs, err
	}
	return append(dst, runs...), err
}
