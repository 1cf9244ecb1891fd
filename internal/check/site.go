package check

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/engine/progress"
)

// Foreign tells the checker about a program in another language. Its methods do not call the checker or the pool.
type Foreign interface {
	// Caller returns the routine that the calling thread is in, or zero.
	Caller() Call
	// Where names the line that holds a return address, as "file.c:12".
	Where(pc uintptr) string
	// Variable returns the variable that holds an address, and where it starts. The name is empty if there is none.
	Variable(address uint64) (name string, start uint64)
	// Watch says that [Checker.Access] may matter for these bytes from now on. It does not for any others.
	Watch(address uint64, n int64)
}

// A Call is a foreign program's call of the library.
type Call struct {
	Name  string
	PC    uintptr
	Float bool // it is an atomic on a floating-point number
	// Kept are buffers that the rules leave in use until the operation is complete, though the engine is done with them sooner.
	Kept [3]Buffer
}

// A Buffer is some of the program's memory.
type Buffer struct {
	Address uint64
	Size    int64
	Written bool
}

// SetForeign comes before the program's first call.
func (c *Checker) SetForeign(f Foreign) {
	if c == nil {
		return
	}
	c.sites.foreign.Store(&f)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.memory.open {
		c.sites.watch(b.span)
	}
}

// A site is a place in the program.
type site struct {
	number  uint64
	call    string  // empty for a load or a store
	where   string  // or empty, until a foreign one is needed; under c.mu
	pc      uintptr // of a foreign one on this rank
	foreign bool
	signals bool // its put comes with a signal
}

// sites has one site for each call and line.
type sites struct {
	foreign atomic.Pointer[Foreign]

	mu      sync.Mutex
	all     map[siteKey]*site
	byStack map[progress.Callers]*site // since naming a stack costs several times as much as taking it
}

type siteKey struct {
	call, where string
	pc          uintptr
}

// maxStacks bounds that cache, which a recursive program could fill without end.
const maxStacks = 4096

func (s *sites) isForeign() bool { return s.foreign.Load() != nil }

func (s *sites) watch(mem span) {
	if f := s.foreign.Load(); f != nil {
		(*f).Watch(mem.lo, int64(mem.size()))
	}
}

// caller returns the program's call that this goroutine is in.
func (s *sites) caller() (*site, Call) {
	if f := s.foreign.Load(); f != nil {
		if call := (*f).Caller(); call.PC != 0 {
			return s.foreignSite(call), call
		}
	}
	var stack progress.Callers
	depth := runtime.Callers(2, stack[:])
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byStack[stack]
	if found == nil {
		if s.byStack == nil || len(s.byStack) == maxStacks {
			s.byStack = map[progress.Callers]*site{}
		}
		call, where := progress.CallSiteOf(stack[:depth])
		found = s.intern(siteKey{call: call, where: where})
		s.byStack[stack] = found
	}
	return found, Call{}
}

func (s *sites) foreignSite(call Call) *site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.intern(siteKey{call: call.Name, pc: call.PC})
}

func (s *sites) intern(key siteKey) *site {
	found := s.all[key]
	if found == nil {
		if s.all == nil {
			s.all = map[siteKey]*site{}
		}
		found = &site{
			number: uint64(len(s.all)), call: key.call, where: key.where, pc: key.pc, foreign: key.pc != 0,
			signals: strings.Contains(strings.ToLower(key.call), "signal"),
		}
		s.all[key] = found
	}
	return found
}

// where is called under c.mu.
func (s *sites) where(at *site) string {
	if f := s.foreign.Load(); at.where == "" && at.pc != 0 && f != nil {
		at.where = (*f).Where(at.pc)
	}
	if at.where == "" {
		at.where = "an unknown line"
	}
	return at.where
}
