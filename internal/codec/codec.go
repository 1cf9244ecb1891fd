// Package codec turns Go values into bytes for another process of the job, and hashes keys alike in all of them.
//
// A type that is made of pointer-free types, strings and slices travels as its bytes, unexported
// fields included. A type with a pointer or a map in it, or one that contains itself, goes through encoding/gob.
package codec

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/farside/farside/internal/apply"
)

// ErrDamaged is input that no Codec of the type has written.
var ErrDamaged = errors.New("the encoded value is damaged")

// A Codec encodes values of one type. It is safe for concurrent use.
type Codec[T any] struct {
	layout *layout // nil if gob carries T
	flat   bool
}

// For returns T's codec, or an error that names the field which cannot travel.
func For[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	if l := layoutOf(t, map[reflect.Type]bool{}); l != nil {
		return &Codec[T]{layout: l, flat: l.flat()}, nil
	}
	if err := cmp.Or(checkGob(t, t.String(), map[reflect.Type]bool{}), checkZero(t, t.String())); err != nil {
		return nil, err
	}
	return new(Codec[T]), nil
}

// Flat reports whether T is pointer-free, so that its memory is its encoding.
func (c *Codec[T]) Flat() bool { return c.flat }

// Mutable reports whether two copies of a value share memory that either can change.
func (c *Codec[T]) Mutable() bool { return c.layout == nil || c.layout.mutable }

// Size returns the length of v's encoding without making it, or 0 if only gob could tell.
func (c *Codec[T]) Size(v *T) int {
	if c.layout == nil {
		return 0
	}
	return c.layout.length(pointerTo(v))
}

// Append appends the encoding of v to b.
func (c *Codec[T]) Append(b []byte, v *T) ([]byte, error) {
	if c.layout == nil {
		return appendGob(b, []T{*v})
	}
	return c.layout.append(b, pointerTo(v)), nil
}

// Decode returns the one value that b holds. It shares no memory with b.
func (c *Codec[T]) Decode(b []byte) (v T, err error) {
	if memory := apply.BytesOf(&v); c.flat && len(b) == len(memory) {
		copy(memory, b)
		return v, nil
	}
	return c.decode(b)
}

// decode is apart from Decode because its value escapes.
func (c *Codec[T]) decode(b []byte) (T, error) {
	var v [1]T
	rest, err := c.DecodeSlice(v[:], b)
	if err == nil && len(rest) > 0 {
		err = ErrDamaged
	}
	return v[0], err
}

// AppendSlice appends the encoding of values, without their number.
func (c *Codec[T]) AppendSlice(b []byte, values []T) ([]byte, error) {
	switch {
	case c.flat:
		return append(b, apply.Bytes(values)...), nil
	case c.layout == nil:
		return appendGob(b, values)
	}
	for i := range values {
		b = c.layout.append(b, pointerTo(&values[i]))
	}
	return b, nil
}

// DecodeSlice fills dst from what AppendSlice wrote for as many values, and returns the rest of b.
func (c *Codec[T]) DecodeSlice(dst []T, b []byte) (rest []byte, err error) {
	return c.decodeSlice(dst, b, false)
}

// BorrowSlice is DecodeSlice whose strings may lie in b. One that outlives b's contents needs [Codec.Clone].
func (c *Codec[T]) BorrowSlice(dst []T, b []byte) (rest []byte, err error) {
	return c.decodeSlice(dst, b, true)
}

func (c *Codec[T]) decodeSlice(dst []T, b []byte, borrow bool) ([]byte, error) {
	switch {
	case c.layout == nil:
		return decodeGob(dst, b)
	case c.flat:
		memory := apply.Bytes(dst)
		if len(b) < len(memory) {
			return nil, ErrDamaged
		}
		return b[copy(memory, b):], nil
	}
	d := decoder{rest: b, borrow: borrow}
	for i := range dst {
		if !d.decode(c.layout, pointerTo(&dst[i])) {
			return nil, ErrDamaged
		}
	}
	return d.rest, nil
}

// Clone replaces *v by a copy that shares no memory with it, and returns the length of its encoding.
func (c *Codec[T]) Clone(v *T) (size int, err error) {
	if c.layout != nil {
		c.layout.clone(pointerTo(v))
		return c.Size(v), nil
	}
	encoded, err := c.Append(nil, v)
	if err == nil {
		*v, err = c.decode(encoded)
	}
	return len(encoded), err
}
