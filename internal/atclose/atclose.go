// Package atclose lets a layer above shmem take part in the last Close of the world, which cannot import it.
package atclose

import (
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
)

// A Hook is that layer's part.
type Hook interface {
	// Closing says that this PE's program has made its last call. It must not wait.
	Closing()
	// Drain finishes the layer's work. Every PE is closing by now, and the heap and the world still work.
	Drain() error
}

type slot struct{ hook atomic.Pointer[Hook] }

func (*slot) Layer() string { return "atclose" }

// Set makes h the pool's hook.
func Set(pool *engine.Pool, h Hook) { engine.Attached(pool, new(slot)).hook.Store(&h) }

// Around runs the world's closing barrier between the two steps of the hook, if there is one.
func Around(pool *engine.Pool, barrier func() error) error {
	hook := engine.Attached(pool, new(slot)).hook.Load()
	if hook == nil {
		return barrier()
	}
	(*hook).Closing()
	if err := barrier(); err != nil {
		return err
	}
	return (*hook).Drain()
}
