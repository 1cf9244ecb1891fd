package check

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// A Sink is a pool's group that takes the job's reports in place of standard error, on rank 0.
// It is called from a handler, so it is brief and does not use the pool.
type Sink interface{ Raced(report string) }

type standardError struct{}

func (standardError) Raced(report string) { fmt.Fprintln(os.Stderr, report) }

// A report's key is its pair of lines.
type report struct{ key, text string }

// reports is under c.mu.
type reports struct {
	found   map[[2]*site]bool
	unsent  []report
	queued  uint64 // counts those that have ever been in unsent
	sending bool   // a goroutine is at work on unsent
	closing bool   // none may start
	shown   map[string]bool
}

// handBack has an origin take some reports that no goroutine of this rank will send.
func (r *reports) handBack(answer *encoder) {
	const most = 8 // so that they fit a message
	if r.closing {
		n := min(len(r.unsent), most)
		for _, each := range r.unsent[:n] {
			answer.report(each)
		}
		r.unsent = r.unsent[n:]
	}
}

// isNew reports whether a pair of sites is worth a report. After a loss, clocks may be missing.
func (c *Checker) isNew(a, b *site) bool {
	r := &c.reports
	if r.found[[2]*site{a, b}] || !c.pool.Healthy() {
		return false
	}
	if r.found == nil {
		r.found = map[[2]*site]bool{}
	}
	r.found[[2]*site{a, b}] = true
	return true
}

func (c *Checker) report(a, b *site, lines ...string) {
	x, y := c.sites.where(a), c.sites.where(b)
	c.queue(report{min(x, y) + " " + max(x, y), "farside: " + strings.Join(lines, "\n  ")})
}

// queue shows a report, or sees that it gets to rank 0.
func (c *Checker) queue(each report) {
	r := &c.reports
	if c.me == 0 {
		if r.shown == nil {
			r.shown = map[string]bool{}
		}
		if !r.shown[each.key] {
			r.shown[each.key] = true
			c.sink.Raced(each.text)
		}
	} else if r.unsent = append(r.unsent, each); !r.sending && !r.closing {
		c.sending.Add(1)
		if r.sending = c.pool.Go(func() { defer c.sending.Done(); c.sendReports() }); !r.sending {
			c.sending.Done()
		}
	}
	r.queued++
}

func (c *Checker) sendReports() {
	for r := &c.reports; ; {
		c.mu.Lock()
		unsent, p := r.unsent, c.peer(0)
		for _, each := range unsent {
			c.log(p).report(each)
		}
		r.unsent, r.sending = nil, r.sending && len(unsent) > 0
		c.mu.Unlock()
		if len(unsent) == 0 {
			return
		}
		c.send(p, roundTrip)
	}
}

// raced reports that a does not precede b, which started with the clock k.
func (c *Checker) raced(a, b *access, k clock) {
	if c.isNew(a.site, b.site) {
		c.report(a.site, b.site, fmt.Sprintf("race on rank %d, in %s", c.me, c.name(a.common(b.span))), c.deed(a), c.deed(b), c.advice(a, b, k))
	}
}

func (c *Checker) overtaken(s *suspect) {
	if c.isNew(s.put.site, s.wait) {
		c.report(s.put.site, s.wait, fmt.Sprintf("race on rank %d, in %s", c.me, c.name(s.put.span)), c.deed(s.put),
			fmt.Sprintf("rank %d goes on from %s, for a flag that %s has set and that can arrive first", c.me, c.call(s.wait), c.call(s.flag.site)),
			fmt.Sprintf("to order them: rank %d needs Fence between the data and the flag, or PutSignal for both", s.put.rank))
	}
}

func (c *Checker) usedAfterFree(a *access, owner int, b *block) {
	if c.isNew(a.site, b.shut) {
		c.report(a.site, b.shut, fmt.Sprintf("race on rank %d, in %s, which is freed", owner, c.name(a.common(b.span))),
			fmt.Sprintf("rank %d frees them in %s", owner, c.call(b.shut)), c.deed(a),
			fmt.Sprintf("to order them: %s must come after the last use", cmp.Or(b.shut.call, "the free")))
	}
}

func (c *Checker) call(s *site) string { return cmp.Or(s.call, "a call") + " at " + c.sites.where(s) }

// deed says who does what to the bytes.
func (c *Checker) deed(a *access) string {
	verb, how := "reads", ""
	if a.is(writes) {
		verb = "writes"
	}
	switch {
	case a.site.call == "" && a.site.foreign && a.is(writes):
		return fmt.Sprintf("rank %d writes them with a store at %s", a.rank, c.sites.where(a.site))
	case a.site.call == "" && a.site.foreign:
		return fmt.Sprintf("rank %d reads them with a load at %s", a.rank, c.sites.where(a.site))
	case a.is(isBuffer) && a.is(writes):
		how = " as the destination"
	case a.is(isBuffer):
		how = " as the source"
	case a.atomic() && a.element.typ != 0:
		how = fmt.Sprintf(" atomically, as %v,", a.element.typ)
	case a.atomic():
		how = " atomically"
	}
	return fmt.Sprintf("rank %d %s them%s in %s", a.rank, verb, how, c.call(a.site))
}

// A vocabulary is an interface's names for the calls that order accesses.
type vocabulary struct{ flush, local, fence, meet string }

var vocabularies = map[Rules][2]vocabulary{ // in Go, and in C
	OpenSHMEM: {
		{"Quiet on its context", "Quiet on its context", "Fence", "Barrier, a lock or a signal"},
		{"shmem_quiet on its context", "shmem_quiet on its context", "shmem_fence", "shmem_barrier_all, a lock or a signal"},
	},
	MPI: {
		{"Flush or the end of its epoch", "FlushLocal or the end of its epoch", "", "Fence, an exclusive Lock, or Post and Start"},
		{
			"MPI_Win_flush or the end of its epoch", "MPI_Win_flush_local or the end of its epoch", "",
			"MPI_Win_fence, an exclusive MPI_Win_lock, a barrier or a message",
		},
	},
	ProgramOrder: {{"Array.Flush", "Request.Wait", "", "Array.Sync"}},
}

// advice names the call that would have ordered a before b.
func (c *Checker) advice(a, b *access, k clock) string {
	words := vocabularies[cmp.Or(a.rules, b.rules, OpenSHMEM)]
	v, first := words[0], cmp.Or(a.site.call, "the first")
	if a.site.foreign {
		v = words[1]
	}
	complete := v.flush
	if a.ways&byLocal != 0 {
		complete = v.local
	}
	if a.ways&byRequest != 0 && a.rules == MPI {
		complete = "a wait for its request, " + complete
	}
	var order string
	switch {
	case a.rank == b.rank && a.stream == b.stream && a.ways&byFence != 0 && b.ways&byFence != 0 && !a.is(isBuffer):
		order = fmt.Sprintf("rank %d needs %s between the two", a.rank, v.fence)
	case a.rank == b.rank:
		order = fmt.Sprintf("rank %d must complete %s first, with %s", a.rank, first, complete)
	case a.ways != 0 && k.knows(epoch{a.rank, a.began}):
		order = fmt.Sprintf("rank %d must complete %s, with %s, before it synchronises with rank %d", a.rank, first, complete, b.rank)
		if a.ways&byFence != 0 && !a.is(isBuffer) && b.rank == c.me {
			order += fmt.Sprintf("; before a flag on that rank, %s is enough", v.fence)
		}
	default:
		order = fmt.Sprintf("ranks %d and %d need %s between the two", min(a.rank, b.rank), max(a.rank, b.rank), v.meet)
	}
	if a.atomic() && b.atomic() {
		return "to order them: " + order + "; or make them atomics of one type and interface, on the same elements, in one atomicity domain"
	}
	return "to order them: " + order
}
