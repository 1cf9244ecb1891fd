package pgas

import (
	"slices"
	"sync"
)

// A deque holds one worker's tasks. Its lock is contended only during a theft.
type deque[T any] struct {
	mu    sync.Mutex
	tasks []T      // the oldest first
	_     [96]byte // keeps the next worker's off this cache line
}

// push returns how many tasks there are now.
func (d *deque[T]) push(tasks ...T) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tasks = append(d.tasks, tasks...)
	return len(d.tasks)
}

func (d *deque[T]) pop() (task T, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := len(d.tasks) - 1
	if last < 0 {
		return task, false
	}
	task, d.tasks[last] = d.tasks[last], task
	d.tasks = d.tasks[:last]
	return task, true
}

func (d *deque[T]) len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.tasks)
}

// takeHalf removes the older half, rounded up, which in a tree has the most work under it.
// It stops early at the first task that wanted refuses.
func (d *deque[T]) takeHalf(wanted func(*T) bool) []T {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := 0
	for 2*n < len(d.tasks) && wanted(&d.tasks[n]) {
		n++
	}
	taken := slices.Clone(d.tasks[:n])
	clear(d.tasks[:n])
	d.tasks = d.tasks[n:]
	return taken
}
