package check

import (
	"errors"
	"fmt"
	"sync"

	"github.com/farside/farside/internal/engine"
)

// Status is the exit status of a job in which a race was found. It is ThreadSanitizer's.
const Status = 66

// handler identifies the checker's active messages.
const handler = 0x6661727363686b31

// A Checker is one rank's part of the race checker. The methods that the layers call do nothing if it is nil.
// They are safe for concurrent use, and those that may communicate are not for a handler.
//
// They return no errors of communication. Those come only with a failure or a loss, which the caller meets
// by itself, and after which nothing is reported.
type Checker struct {
	pool    *engine.Pool
	me      int
	ctx     *engine.Context
	sites   sites
	sink    Sink
	sending sync.WaitGroup // of reports

	mu sync.Mutex

	clock    clock
	released bool // the clock has left the rank, so the next event needs a new time

	// As an origin.
	seq        uint64 // numbers the rank's operations
	contexts   map[uint64]*context
	requests   map[*engine.Request][]awaited
	peers      map[int]*peer
	unsettled  map[int]*peer
	neighbours []*peer // see Mapping

	// As an owner.
	memory   memory
	history  history
	locks    locks
	suspects map[[2]*site]*suspect

	reports reports
}

func init() { engine.NewChecker = newChecker }

func newChecker(pool *engine.Pool, group any) engine.Checker {
	c := &Checker{
		pool: pool, me: pool.Rank(), clock: make(clock, pool.Size()), released: true,
		contexts: map[uint64]*context{}, requests: map[*engine.Request][]awaited{},
		peers: map[int]*peer{}, unsettled: map[int]*peer{}, suspects: map[[2]*site]*suspect{},
	}
	c.history.init(pool.Size())
	if c.sink, _ = group.(Sink); c.sink == nil {
		c.sink = standardError{}
	}
	return c
}

// Of returns the pool's checker, or nil if the setting is off.
func Of(pool *engine.Pool) *Checker {
	c, _ := pool.Checker().(*Checker)
	return c
}

// Start implements [engine.Checker].
func (c *Checker) Start() {
	c.ctx = c.pool.NewContext().Internal()
	c.pool.SetHandler(handler, c.serve)
}

// Closing implements [engine.Checker]. From here on, what this rank finds goes back with its answer to
// the origin, which has not finished closing. So rank 0 has every report when all ranks have returned.
func (c *Checker) Closing() {
	c.mu.Lock()
	c.reports.closing = true
	c.judgeSuspects()
	c.mu.Unlock()
	c.sending.Wait()
	c.settle(everything, nobody)
	c.sendReports()
}

// Verdict implements [engine.Checker].
func (c *Checker) Verdict() (status int, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch n := len(c.reports.shown); n {
	case 0:
		return 0, nil
	case 1:
		return Status, errors.New("the checker found 1 race")
	default:
		return Status, fmt.Errorf("the checker found %d races", n)
	}
}

// Op implements [engine.Observer]. Starting sees more.
func (*Checker) Op(engine.Op, engine.Path) {}

// Returned implements [engine.Observer]. Started sees more.
func (*Checker) Returned(engine.Op, int64) {}
