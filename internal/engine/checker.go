package engine

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/config"
)

// A Checker is the observer behind the setting check. It sees more of the user's operations than others do,
// and has a part in the pool's start and end. Unlike other observers it communicates, on an internal context.
type Checker interface {
	Observer
	// Start comes before the rank answers its peers.
	Start()
	// Starting and Started bracket an operation that is not internal. Started is left out if that fails.
	Starting(op Op, via Via)
	Started(op Op, via Via)
	// Done says that the program has found a request to be done.
	Done(r *Request)
	// Closing comes before the finalize barrier.
	Closing()
	// Verdict comes after it. A cause ends the job, with that status.
	Verdict() (status int, cause error)
}

// Via is what a checker needs to know of an operation, and the engine does not.
type Via struct {
	Context uint64 // its identifier
	Address uint64 // of the region, at its owner, unless it is symmetric
	Request *Request
	Float   bool // an atomic's word is a floating-point number
}

// NewChecker makes a pool's checker, given the pool's group. Package check, which is above this one, sets it.
var NewChecker func(p *Pool, group any) Checker

// Checker returns the pool's checker, or nil.
func (p *Pool) Checker() Checker { return p.checker }

// maxCheckedRanks keeps a vector clock, and what travels with it, within one message.
const maxCheckedRanks = 2048

// checkable returns why the settings ask for a check that cannot be made.
func checkable(s *config.Settings, ranks int) error {
	switch {
	case !config.CheckRaces.Get(s):
	case !config.Agent.Get(s):
		return errors.New("the setting check needs agent=true: a rank judges the accesses to its memory while its program computes")
	case ranks > maxCheckedRanks:
		return fmt.Errorf("the setting check works with up to %d ranks, and the job has %d", maxCheckedRanks, ranks)
	}
	return nil
}

func (p *Pool) openChecker(group any) {
	if NewChecker != nil && config.CheckRaces.Get(p.Settings()) {
		p.checker = NewChecker(p, group)
		p.observers.add(p.checker)
	}
}

// ID tells the rank's contexts apart. An internal one has that of the one that it serves.
func (c *Context) ID() uint64 { return c.queues.ID() }

// Floating returns the context for atomics on floating-point numbers, which a checker tells from those on integers.
// It is ordered and flushed with c.
func (c *Context) Floating() *Context {
	if c.pool.checker == nil {
		return c
	}
	floating := &Context{queues: c.queues, pool: c.pool, floating: true}
	floating.own.NeverIdle()
	return floating
}

// executeChecked is executeOrDelay, for an operation that is observed.
func (c *Context) executeChecked(r *Remote, op *Op, way *route, request *Request) error {
	checker := c.pool.checker
	if checker == nil || c.internal {
		return c.executeOrDelay(r, op, way, request)
	}
	via := Via{Context: c.ID(), Address: r.Addr, Request: request, Float: c.floating}
	checker.Starting(*op, via)
	err := c.executeOrDelay(r, op, way, request)
	if err == nil {
		checker.Started(*op, via)
	}
	return err
}
