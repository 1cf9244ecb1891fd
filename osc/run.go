package osc

import (
	"fmt"
	"os"

	"github.com/farside/farside/internal/run"
	"github.com/farside/farside/wpool"
)

// Main calls [Run] and exits the process. If the job fails, the cause is printed once, and every
// rank exits with the job's status. Every rank calls it, usually as the whole of its main function.
func Main(f func(comm *Comm) error, opts ...wpool.Option) {
	c, err := Init(opts...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(run.Status(err))
	}
	run.Of(c.pool).Main(func() error { return c.run(f) })
}

// Run calls [Init], then f, then [Comm.Close], and so is collective. An error, a panic or a runtime.Goexit
// in f aborts the job, so Run returns an error on every rank. f need not close comm. If it defers that,
// the Close does not hold back its error.
func Run(f func(comm *Comm) error, opts ...wpool.Option) error {
	c, err := Init(opts...)
	if err != nil {
		return err
	}
	return c.run(f)
}

func (c *Comm) run(f func(comm *Comm) error) error {
	// Only a running engine can tell its peers why it ends the job, or hear that one has.
	if err := c.pool.Start(); err != nil {
		_ = c.Close() // it returns the same failure
		return failed("Run", c.rank, err)
	}
	return run.Run(run.Of(c.pool), f, c, func() error {
		if c.session.closed.Load() { // by f
			return nil
		}
		return c.Close()
	})
}
