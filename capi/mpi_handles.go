package main

// #include "mpi_host.h"
import "C"

import (
	"sync"
	"sync/atomic"
)

// handles names Go's objects to C. Looking one up takes no lock: whoever has a handle got it after its slot was filled.
type handles[T any] struct {
	slots atomic.Pointer[[]*T]

	mu     sync.Mutex
	vacant []C.go_handle
}

// newHandles returns a table that begins with the given objects, the first of which is nil.
func newHandles[T any](fixed ...*T) *handles[T] {
	h := new(handles[T])
	h.slots.Store(&fixed)
	return h
}

// get returns nil for the handle 0.
func (h *handles[T]) get(handle C.go_handle) *T { return (*h.slots.Load())[handle] }

func (h *handles[T]) add(object *T) (handle C.go_handle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slots := *h.slots.Load()
	if last := len(h.vacant) - 1; last >= 0 {
		handle, h.vacant = h.vacant[last], h.vacant[:last]
		slots[handle] = object
		return handle
	}
	h.slots.Store(new(append(slots, object)))
	return C.go_handle(len(slots))
}

func (h *handles[T]) remove(handle C.go_handle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	(*h.slots.Load())[handle] = nil
	h.vacant = append(h.vacant, handle)
}
