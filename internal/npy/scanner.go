package npy

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"strings"
)

// A scanner reads the Python literals that headers are made of. It builds no tree of them,
// which would be many times their size. After its first error it is at the end of its text.
type scanner struct {
	rest []byte
	err  error
}

const maxDepth = 128

func (s *scanner) fail(format string, args ...any) {
	if s.err == nil {
		s.rest, s.err = nil, fmt.Errorf(format, args...)
	}
}

func (s *scanner) wanted(what string) { s.fail("it has %q in place of %s", excerpt(s.rest), what) }

// excerpt cuts text for an error. A precision would not do, as fmt copies all of it first.
func excerpt(text []byte) []byte { return text[:min(len(text), 40)] }

func (s *scanner) skipSpace() { s.rest = bytes.TrimLeft(s.rest, " \t\r\n") }

func (s *scanner) peek() byte {
	if s.skipSpace(); len(s.rest) == 0 {
		return 0
	}
	return s.rest[0]
}

func (s *scanner) take(word string) (ok bool) {
	s.skipSpace()
	if ok = len(s.rest) >= len(word) && string(s.rest[:len(word)]) == word; ok {
		s.rest = s.rest[len(word):]
	}
	return ok
}

func (s *scanner) expect(c byte) {
	if s.peek() == c {
		s.rest = s.rest[1:]
	} else {
		s.wanted(fmt.Sprintf("%q", c))
	}
}

// items ranges over a bracketed list. The loop's body reads each item, and does not break.
func (s *scanner) items(opening, closing byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		s.expect(opening)
		for i := 0; s.err == nil && s.peek() != closing; i++ {
			if !yield(i) || !s.take(",") {
				break
			}
		}
		s.expect(closing)
	}
}

// quoted returns a string's text, with its escapes as they are. Python 2 may have put a u before it.
func (s *scanner) quoted() []byte {
	s.take("u")
	if quote := s.peek(); quote == '\'' || quote == '"' {
		for i := 1; i < len(s.rest); i++ {
			switch text := s.rest[1:i]; s.rest[i] {
			case '\\':
				i++
			case quote:
				s.rest = s.rest[i+1:]
				return text
			}
		}
	}
	s.wanted("a string")
	return nil
}

func (s *scanner) boolean() bool {
	isTrue := s.take("True")
	if !isTrue && !s.take("False") {
		s.wanted("True or False")
	}
	return isTrue
}

// number reads one that is not negative. Python 2 may have put an L after it.
func (s *scanner) number() (n int) {
	digits := 0
	for s.skipSpace(); digits < len(s.rest) && s.rest[digits]-'0' < 10; digits++ {
		if n > (math.MaxInt-9)/10 {
			s.wanted("a number below 2^63")
			return 0
		}
		n = 10*n + int(s.rest[digits]-'0')
	}
	if s.rest = s.rest[digits:]; digits == 0 {
		s.wanted("a number")
	}
	s.take("L")
	return n
}

func (s *scanner) shape() []int {
	shape := []int{}
	for i := range s.items('(', ')') {
		if i == maxDims {
			s.fail("a shape has more than %d dimensions", maxDims)
		}
		shape = append(shape, s.number())
	}
	return shape
}

// value returns the text of a string, a number, or a list or tuple of values.
func (s *scanner) value(depth int) []byte {
	bracket := strings.IndexByte("[(", s.peek())
	start := s.rest
	switch {
	case depth > maxDepth:
		s.fail("its brackets are more than %d deep", maxDepth)
	case bracket >= 0:
		s.expect("[("[bracket])
		for closing := "])"[bracket : bracket+1]; s.err == nil && !s.take(closing); {
			if s.value(depth + 1); s.peek() != closing[0] {
				s.expect(',')
			}
		}
	case s.peek()-'0' < 10:
		s.number()
	default:
		s.quoted()
	}
	return start[:len(start)-len(s.rest)]
}
