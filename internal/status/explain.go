package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Explain says what each rank waits for, one line to a state, in the order of each state's lowest rank:
//
//	ranks 0-2 in Barrier at main.go:41, missing rank 3 (12s)
//	rank 3 in Lock at main.go:37, waits for a lock held by rank 1 (12s)
//
// A last line names the ranks that wait for each other in a circle, if any do.
func Explain(s Snapshot) string {
	x := newExplainer(s)
	for rank := range s.Size {
		x.describe(rank)
	}
	lines := make([]string, 0, len(x.states)+1)
	for _, st := range x.states {
		lines = append(lines, st.String())
	}
	if cycle := findCycle(x.awaits); cycle != nil {
		lines = append(lines, describeCycle(cycle))
	}
	return strings.Join(lines, "\n")
}

// phrase completes a sentence about one rank, or about many.
type phrase struct{ one, many string }

var (
	running  = phrase{"is running outside the library", "are running outside the library"}
	absences = map[Absence]phrase{
		Silent:    {"is not answering", "are not answering"},
		Stopped:   {"is stopped by a signal", "are stopped by a signal"},
		Exited:    {"has exited", "have exited"},
		Unjoined:  {"is running and has not started the library", "are running and have not started the library"},
		Closed:    {"is running and has closed the library", "are running and have closed the library"},
		Foreign:   {"is an MPI program, which cannot be asked", "are MPI programs, which cannot be asked"},
		Elsewhere: {"is on another host, or does not have the library open", "are on other hosts, or do not have the library open"},
	}
)

// state is a phrase and the ranks of which it is true.
type state struct {
	phrase
	ranks     []int
	waited    time.Duration // the longest
	processes []string      // of ranks that poll, for a debugger
}

func (s *state) String() string {
	line := Ranks(s.ranks) + " " + plural(len(s.ranks), s.one, s.many)
	if s.waited >= time.Second {
		line += " (" + s.waited.Truncate(time.Second).String() + ")"
	}
	if n := len(s.processes); n > 0 {
		const most = 4
		line += " (" + plural(n, "process ", "processes ") + strings.Join(s.processes[:min(n, most)], ", ")
		if n > most {
			line += fmt.Sprintf(" and %d more", n-most)
		}
		line += ")"
	}
	return line
}

type explainer struct {
	absent       map[int]Absence
	severalHosts bool
	reports      map[int]*Report
	holders      map[string][]int
	states       []*state
	byPhrase     map[phrase]*state
	// awaits[r] lists the ranks that must all act before r goes on. It is filled only where that is certain.
	awaits [][]int
}

func newExplainer(s Snapshot) *explainer {
	x := &explainer{
		absent:   s.Absent,
		reports:  make(map[int]*Report),
		holders:  make(map[string][]int),
		byPhrase: make(map[phrase]*state),
		awaits:   make([][]int, s.Size),
	}
	for i := range s.Reports {
		r := &s.Reports[i]
		x.reports[r.Rank] = r
		x.severalHosts = x.severalHosts || r.Host != s.Reports[0].Host
		for _, lock := range r.Holds {
			if !slices.Contains(x.holders[lock], r.Rank) {
				x.holders[lock] = append(x.holders[lock], r.Rank)
			}
		}
	}
	return x
}

func (x *explainer) describe(rank int) {
	r := x.reports[rank]
	if r == nil {
		x.add(rank, absences[x.absent[rank]], 0)
		return
	}
	for _, w := range r.Waits {
		p, awaited := x.describeWait(w)
		x.add(rank, p, w.Waited)
		if len(r.Waits) == 1 && len(r.Polls) == 0 { // otherwise another goroutine may yet end the wait
			x.awaits[rank] = slices.DeleteFunc(slices.Clone(awaited), func(r int) bool { return r == rank })
		}
	}
	for _, p := range describePolls(r.Polls) {
		x.addPolling(r, p)
	}
	if len(r.Waits) == 0 && len(r.Polls) == 0 {
		x.add(rank, running, 0)
	}
}

func (x *explainer) addPolling(r *Report, p phrase) {
	st := x.add(r.Rank, p, 0)
	switch {
	case r.PID == 0:
	case x.severalHosts:
		st.processes = append(st.processes, fmt.Sprintf("%d on %s", r.PID, r.Host))
	default:
		st.processes = append(st.processes, strconv.Itoa(r.PID))
	}
}

func (x *explainer) add(rank int, p phrase, waited time.Duration) *state {
	st := x.byPhrase[p]
	if st == nil {
		st = &state{phrase: p}
		x.byPhrase[p] = st
		x.states = append(x.states, st)
	}
	if n := len(st.ranks); n == 0 || st.ranks[n-1] != rank {
		st.ranks = append(st.ranks, rank)
	}
	st.waited = max(st.waited, waited)
	return st
}

// describeWait words one wait, and returns the ranks that hold it up.
func (x *explainer) describeWait(w Wait) (phrase, []int) {
	call := inCall(w.Call, w.Where)
	waits := func(what string) phrase { return phrase{call + ", waits " + what, call + ", wait " + what} }
	switch {
	case w.Group != 0:
		missing := x.missing(w)
		if len(missing) > 0 {
			call += ", missing " + Ranks(missing)
			return phrase{call, call}, missing
		}
		if w.Detail != "" { // w.Ranks are the members, and not all are waited for
			return waits(w.Detail), nil
		}
	case w.Lock != "":
		holders := x.holders[w.Lock]
		if len(holders) == 0 {
			return waits(fmt.Sprintf("for a lock that no answering rank holds [%s]", w.Lock)), nil
		}
		return waits(fmt.Sprintf("for a lock held by %s [%s]", Ranks(holders), w.Lock)), holders
	case len(w.Ranks) > 0 && w.Detail != "":
		return waits(w.Detail + " from " + Ranks(w.Ranks)), w.Ranks
	case len(w.Ranks) > 0:
		return waits("for " + Ranks(w.Ranks)), w.Ranks
	case w.Detail != "":
		return waits(w.Detail), nil
	}
	return phrase{call, call}, nil
}

func inCall(call, where string) string {
	if where == "" {
		return "in " + call
	}
	return "in " + call + " at " + where
}

// missing lists the members that are not known to have entered the collective.
func (x *explainer) missing(w Wait) []int {
	var missing []int
	for _, member := range w.Ranks {
		if r := x.reports[member]; r == nil || r.Collectives[w.Group] < w.Seq {
			missing = append(missing, member)
		}
	}
	return missing
}
