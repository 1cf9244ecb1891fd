// Package fifo has a growing queue that does not allocate in a steady state.
package fifo

// Queue is a first-in, first-out queue. The zero value is empty.
type Queue[T any] struct {
	ring        []T // its length is zero or a power of two
	first, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) { *q.Extend() = item }

// Extend adds a zero item at the back, to be filled in place.
func (q *Queue[T]) Extend() *T {
	if q.size == len(q.ring) {
		q.grow()
	}
	q.size++
	return q.At(q.size - 1)
}

// At returns the i-th item from the front. The pointer is valid until the next Push or Pop.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.first+i)&(len(q.ring)-1)] }

// Pop removes and returns the front item.
func (q *Queue[T]) Pop() T {
	item := *q.At(0)
	q.Drop()
	return item
}

// Drop is Pop without the copy.
func (q *Queue[T]) Drop() {
	var zero T
	*q.At(0) = zero
	q.first++
	q.size--
}

func (q *Queue[T]) grow() {
	ring := make([]T, max(4, 2*len(q.ring)))
	for i := range q.size {
		ring[i] = *q.At(i)
	}
	q.ring, q.first = ring, 0
}
