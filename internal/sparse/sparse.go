// Package sparse keeps something for each rank that has been used, and next to nothing for the others.
package sparse

import (
	"iter"
	"sync/atomic"
)

// pageSize is how many ranks share one word of a table until any of them is used.
const pageSize = 64

type page[T any] [pageSize]atomic.Pointer[T]

// A Table maps the numbers below its size to values that stay where they are. It is safe for concurrent use,
// takes no lock, and costs one bit for each number that is far from any in use.
type Table[T any] struct{ pages []atomic.Pointer[page[T]] }

// Make returns an empty table for the numbers below size.
func Make[T any](size int) Table[T] {
	return Table[T]{make([]atomic.Pointer[page[T]], (size+pageSize-1)/pageSize)}
}

// Find returns the value of i, or nil.
func (t *Table[T]) Find(i int) *T {
	if p := t.pages[uint(i)/pageSize].Load(); p != nil {
		return p[uint(i)%pageSize].Load()
	}
	return nil
}

// Add gives i a value unless it has one, and returns the one that it then has.
func (t *Table[T]) Add(i int, fresh *T) *T {
	p := &t.pages[i/pageSize]
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(page[T]))
	}
	slot := &p.Load()[i%pageSize]
	slot.CompareAndSwap(nil, fresh)
	return slot.Load()
}

// Get returns the value of i, which starts as the zero value.
func (t *Table[T]) Get(i int) *T {
	if v := t.Find(i); v != nil {
		return v
	}
	return t.Add(i, new(T))
}

// All yields the values in order. It may miss those that are added meanwhile.
func (t *Table[T]) All() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for first := range t.pages {
			p := t.pages[first].Load()
			for i := 0; p != nil && i < pageSize; i++ {
				if v := p[i].Load(); v != nil && !yield(first*pageSize+i, v) {
					return
				}
			}
		}
	}
}
