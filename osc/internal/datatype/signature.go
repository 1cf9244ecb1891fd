package datatype

import (
	"math/bits"

	"github.com/farside/farside/internal/apply"
)

// Fits reports whether the source's sequence of basic types starts the
// destination's, which is all that MPI asks of a message and its buffer.
// A pair is its two fields, and Byte is Uint8, as it is in Go. Counts that
// [Type.Span] refuses fit nothing.
//
// Sequences of several basic types are compared by a 61-bit hash, so a
// mismatch could pass unnoticed. A source that is too long never does.
func Fits(srcCount int, src *Type, dstCount int, dst *Type) bool {
	var c checked
	srcBytes, dstBytes := c.mul(int64(srcCount), src.size), c.mul(int64(dstCount), dst.size)
	switch {
	case srcCount < 0 || dstCount < 0 || c.overflow || srcBytes > dstBytes:
		return false
	case srcBytes == 0 || src.sig == dst.sig:
		return true
	case src.sig.uniform != 0 && dst.sig.uniform != 0:
		return src.sig.uniform == dst.sig.uniform
	}
	return src.sig.hash.times(int64(srcCount)) == dst.sig.hashOfFirst(int64(srcCount)*src.sig.length)
}

// A signature is the sequence of basic types in a type map.
type signature struct {
	length  int64
	uniform apply.Type // the only type in it, or 0
	hash    hash
	parts   []repetition // none is empty; nil for a basic type
}

type repetition struct {
	sig   *signature
	count int64
}

func scalarSignature(basic apply.Type) *signature {
	if basic == apply.Byte {
		basic = apply.Uint8
	}
	return &signature{length: 1, uniform: basic, hash: hash{uint64(basic), hashBase}}
}

func appendRepetition(parts []repetition, r repetition) []repetition {
	if last := len(parts) - 1; last >= 0 && parts[last].sig == r.sig {
		parts[last].count += r.count
		return parts
	}
	return append(parts, r)
}

func newSignature(parts []repetition) *signature {
	if len(parts) == 1 && parts[0].count == 1 {
		return parts[0].sig
	}
	s := &signature{hash: emptyHash, parts: parts}
	for i, p := range parts {
		if i == 0 {
			s.uniform = p.sig.uniform
		} else if s.uniform != p.sig.uniform {
			s.uniform = 0
		}
		s.length += p.count * p.sig.length
		s.hash = s.hash.then(p.sig.hash.times(p.count))
	}
	return s
}

// hashOfFirst hashes the first n types of s, which is not empty, repeated without end.
func (s *signature) hashOfFirst(n int64) hash {
	h := s.hash.times(n / s.length)
	n %= s.length
	for i := 0; n > 0; i++ {
		p := s.parts[i]
		taken := min(n, p.count*p.sig.length)
		h, n = h.then(p.sig.hashOfFirst(taken)), n-taken
	}
	return h
}

// A hash reads a sequence as the digits of a number in hashBase, modulo a
// prime, so that the hash of a concatenation follows from those of its parts.
type hash struct {
	value uint64
	scale uint64 // hashBase to the power of the length
}

const (
	hashPrime = 1<<61 - 1
	hashBase  = 0x13c6ef372fe94f83
)

var emptyHash = hash{0, 1}

// mulAdd returns a*b + c modulo hashPrime, in which 2^64 is 8.
func mulAdd(a, b, c uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return (high<<3 + low>>61 + low&hashPrime + c) % hashPrime
}

func (h hash) then(next hash) hash {
	return hash{mulAdd(h.value, next.scale, next.value), mulAdd(h.scale, next.scale, 0)}
}

func (h hash) times(count int64) hash {
	result := emptyHash
	for ; count > 0; count >>= 1 {
		if count&1 != 0 {
			result = result.then(h)
		}
		h = h.then(h)
	}
	return result
}
