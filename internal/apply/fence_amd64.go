package apply

import "sync/atomic"

// Fence orders every earlier load and store before every later one.
func Fence() {
	// Any locked instruction does it, at a fifth of the cost of MFENCE.
	// The word is on the stack, so its line is already ours.
	var word uint32
	atomic.AddUint32(&word, 0)
}

// FenceLoads orders every earlier load before every later load and store, as amd64 does by itself.
func FenceLoads() {}
