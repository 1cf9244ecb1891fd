// Package delay makes communication as awkward as the rules allow, so that a program which lacks a
// flush or a fence fails on one machine. A [Driver] holds a transport's bytes back, cuts them at random places,
// and so reorders connections against each other. A [Reorderer] reorders the operations to one target.
package delay

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

const longestHold = 300 * time.Microsecond

// Driver wraps a transport's driver, and resumes the connections that it has held.
type Driver struct {
	transport.Driver
	alert func()

	mu     sync.Mutex
	random *rand.Rand
	held   []hold
}

type hold struct {
	handler transport.Handler
	until   int64
}

// New wraps a driver. Equal seeds make equal choices, as far as scheduling allows.
// alert is called at each hold, which whoever has armed the driver would otherwise sleep through.
func New(inner transport.Driver, seed, stream uint64, alert func()) *Driver {
	return &Driver{Driver: inner, alert: alert, random: rand.New(rand.NewPCG(seed, stream))}
}

// Wrap wraps one of the inner driver's connections.
func (p *Driver) Wrap(inner transport.Conn) transport.Conn { return &conn{Conn: inner, driver: p} }

// Poll implements [transport.Driver].
func (p *Driver) Poll() bool {
	var due []transport.Handler
	now := sys.Nanotime()
	p.mu.Lock()
	p.held = slices.DeleteFunc(p.held, func(h hold) bool {
		if h.until <= now {
			due = append(due, h.handler)
		}
		return h.until <= now
	})
	p.mu.Unlock()
	for _, handler := range due {
		handler.Ready()
	}
	return p.Driver.Poll() || len(due) > 0
}

// Arm implements [transport.Driver]. No descriptor announces the end of a hold.
func (p *Driver) Arm() bool {
	p.mu.Lock()
	holding := len(p.held) > 0
	p.mu.Unlock()
	return !holding && p.Driver.Arm()
}

func (p *Driver) below(n int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.random.IntN(n)
}

type conn struct {
	transport.Conn
	driver   *Driver
	handler  transport.Handler
	deafTill int64
	mayHold  bool // false straight after a hold, so that some bytes always get through
}

func (c *conn) Watch(h transport.Handler) {
	c.handler = h
	c.Conn.Watch(h)
}

func (c *conn) resumeAfter(ns int) int64 {
	until := sys.Nanotime() + int64(ns)
	c.driver.mu.Lock()
	c.driver.held = append(c.driver.held, hold{c.handler, until})
	c.driver.mu.Unlock()
	c.driver.alert()
	return until
}

func (c *conn) Peek() ([]byte, error) {
	if sys.Nanotime() < c.deafTill {
		return nil, nil
	}
	arrived, err := c.Conn.Peek()
	if len(arrived) == 0 {
		return nil, err
	}
	if c.mayHold && c.driver.below(4) == 0 {
		c.mayHold = false
		c.deafTill = c.resumeAfter(c.driver.below(int(longestHold)))
		return nil, nil
	}
	c.mayHold = true
	if c.driver.below(3) == 0 {
		arrived = arrived[:1+c.driver.below(len(arrived))]
	}
	return arrived, nil
}
