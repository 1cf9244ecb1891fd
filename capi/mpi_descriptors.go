package main

import "C" // like the rest of the library, this is built only with cgo

import (
	"slices"
	"sync"
)

// A descriptorLifts lets pools that open at once share one lift of the limit. Otherwise the second would take the lifted
// limit for the program's, and the first would lower it during the second's start-up.
type descriptorLifts struct {
	mu      sync.Mutex
	limits  []*descriptorLimit
	opening int
	ranks   int // of the pools that share the last
}

var lifts descriptorLifts

func (d *descriptorLifts) lift(ranks int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opening++; d.opening == 1 {
		d.limits, d.ranks = append(d.limits, liftDescriptorLimit()), 0
	}
	d.ranks += ranks
}

func (d *descriptorLifts) fit() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opening--; d.opening == 0 {
		d.limits[len(d.limits)-1].fit(d.ranks)
	}
}

func (d *descriptorLifts) restore() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, limit := range slices.Backward(d.limits) {
		limit.restore()
	}
}
