package shmem

import (
	"context"
	"math/rand/v2"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
)

// WaitUntilAll waits until each of the caller's own symmetric words has compared with v as c says.
// Unless skip is nil, it has an entry for each word, and those that are true are left out.
func WaitUntilAll[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, v T) {
	scalarSet(t, words, skip, c, v).all(untilDone)
}

// WaitUntilAllVector is [WaitUntilAll] with a value for each word.
func WaitUntilAllVector[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, values []T) {
	vectorSet(t, words, skip, c, values).all(untilDone)
}

// WaitUntilAny is [WaitUntilAll] for any one word, whose index it returns, or -1 if none is left in.
// Repeated calls report every word that compares, in time.
func WaitUntilAny[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, v T) int {
	return scalarSet(t, words, skip, c, v).any(untilDone)
}

// WaitUntilAnyVector is [WaitUntilAny] with a value for each word.
func WaitUntilAnyVector[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, values []T) int {
	return vectorSet(t, words, skip, c, values).any(untilDone)
}

// WaitUntilSome is [WaitUntilAll] for at least one word. It stores the indices of all that compare in
// indices, which is as long as words, and returns how many. That is 0 only if no word is left in.
func WaitUntilSome[T AtomicInt](t *Team, words []T, indices []int, skip []bool, c Cmp, v T) int {
	return scalarSet(t, words, skip, c, v).some(untilDone, indices)
}

// WaitUntilSomeVector is [WaitUntilSome] with a value for each word.
func WaitUntilSomeVector[T AtomicInt](t *Team, words []T, indices []int, skip []bool, c Cmp, values []T) int {
	return vectorSet(t, words, skip, c, values).some(untilDone, indices)
}

// TestAll reports whether [WaitUntilAll] would return at once.
func TestAll[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, v T) bool {
	return scalarSet(t, words, skip, c, v).all(once)
}

// TestAllVector is [TestAll] with a value for each word.
func TestAllVector[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, values []T) bool {
	return vectorSet(t, words, skip, c, values).all(once)
}

// TestAny is [WaitUntilAny] that returns -1 instead of waiting.
func TestAny[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, v T) int {
	return scalarSet(t, words, skip, c, v).any(once)
}

// TestAnyVector is [TestAny] with a value for each word.
func TestAnyVector[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, values []T) int {
	return vectorSet(t, words, skip, c, values).any(once)
}

// TestSome is [WaitUntilSome] that returns 0 instead of waiting.
func TestSome[T AtomicInt](t *Team, words []T, indices []int, skip []bool, c Cmp, v T) int {
	return scalarSet(t, words, skip, c, v).some(once, indices)
}

// TestSomeVector is [TestSome] with a value for each word.
func TestSomeVector[T AtomicInt](t *Team, words []T, indices []int, skip []bool, c Cmp, values []T) int {
	return vectorSet(t, words, skip, c, values).some(once, indices)
}

// A wordSet is the words of a wait or a test, and what they are compared with.
type wordSet[T AtomicInt] struct {
	team   *Team
	words  []T
	skip   []bool
	cmp    Cmp
	value  T
	values []T // if not empty, in place of value
}

// blocking tells a wait from a test.
type blocking bool

const (
	once      blocking = false
	untilDone blocking = true
)

func scalarSet[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, v T) wordSet[T] {
	t.checkCmp(c)
	checkWords(t, "words", words)
	if skip != nil && len(skip) < len(words) {
		t.job.fail(noPE, tooShort("skip", len(skip), len(words)))
	}
	return wordSet[T]{team: t, words: words, skip: skip, cmp: c, value: v}
}

func vectorSet[T AtomicInt](t *Team, words []T, skip []bool, c Cmp, values []T) wordSet[T] {
	s := scalarSet(t, words, skip, c, 0)
	if s.values = values; len(values) < len(words) {
		t.job.fail(noPE, tooShort("values", len(values), len(words)))
	}
	return s
}

func (s *wordSet[T]) skips(i int) bool { return s.skip != nil && s.skip[i] }

func (s *wordSet[T]) holds(i int) bool {
	v := s.value
	if len(s.values) > 0 {
		v = s.values[i]
	}
	return !s.skips(i) && holds(loadWord(&s.words[i]), s.cmp, v)
}

func (s *wordSet[T]) saw(i int) {
	if !s.skips(i) {
		s.team.saw(apply.BytesOf(&s.words[i]))
	}
}

func (s wordSet[T]) empty() bool {
	for i := range s.words {
		if !s.skips(i) {
			return false
		}
	}
	return true
}

// try reports whether done came true. An empty set needs no waiting for.
func (s wordSet[T]) try(p blocking, done func() bool) bool {
	switch {
	case s.empty():
	case p == once:
		s.team.job.pool.Polled(apply.Bytes(s.words))
		return s.team.test(done)
	default:
		t := s.team
		t.job.must(t.await(context.Background(), apply.Bytes(s.words), forMemory, func() bool { return done() || !t.ctx.isOpen() }))
	}
	return true
}

func (s wordSet[T]) all(p blocking) bool {
	next := 0
	met := s.try(p, func() bool {
		for next < len(s.words) && (s.skips(next) || s.holds(next)) {
			next++
		}
		return next == len(s.words)
	})
	if met && check.Of(s.team.job.pool) != nil {
		for i := range s.words {
			s.saw(i)
		}
	}
	return met
}

func (s wordSet[T]) any(p blocking) int {
	found := -1
	s.try(p, func() bool {
		// A cursor would have to be kept for each array, or two that take turns could starve a word.
		i := rand.IntN(len(s.words))
		for range s.words {
			if s.holds(i) {
				found = i
				return true
			}
			if i++; i == len(s.words) {
				i = 0
			}
		}
		return false
	})
	if found >= 0 {
		s.saw(found)
	}
	return found
}

func (s wordSet[T]) some(p blocking, indices []int) int {
	if len(indices) < len(s.words) {
		s.team.job.fail(noPE, tooShort("indices", len(indices), len(s.words)))
	}
	n := 0
	s.try(p, func() bool {
		for i := range s.words {
			if s.holds(i) {
				indices[n] = i
				n++
			}
		}
		return n > 0
	})
	for _, i := range indices[:n] {
		s.saw(i)
	}
	return n
}
