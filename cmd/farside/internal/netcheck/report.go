package netcheck

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/transport"
)

// A report is rank 0's output.
type report struct {
	w     io.Writer
	hosts []host
	width int // of the longest host name
	links []link
	notes map[string]int // the explanations so far, which rows refer to by number
	shown map[hostDevice]bool
	found findings
}

type hostDevice struct {
	host   int
	device string
}

func (r *report) begin(hosts []host) {
	slices.SortFunc(hosts, func(a, b host) int { return cmp.Compare(a.Number, b.Number) })
	r.hosts, r.width = hosts, len("FROM")
	r.notes, r.shown = map[string]int{}, map[hostDevice]bool{}
	table := tabwriter.NewWriter(r.w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tRANKS\tCPUS\tOPEN FILES\tLOCKED MEMORY\tKERNEL\tFARSIDE\tSETTINGS")
	for _, h := range hosts {
		locked := "unlimited"
		if h.Locked != unix.RLIM_INFINITY {
			locked = fmt.Sprintf("%d KiB", h.Locked>>10)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\t%s\t%s\n", h.Name, h.Ranks, h.CPUs, h.OpenFiles, locked, h.Kernel, h.Version,
			cmp.Or(strings.Join(h.Settings, " "), "defaults"))
		r.width = max(r.width, len(h.Name))
		if r.found.add(h.Name, h.Limits...); h.Version != hosts[0].Version {
			r.found.add(h.Name, otherVersion)
		}
	}
	_ = table.Flush()
	fmt.Fprintf(r.w, "\n%-*s  %-*s  %13s  %9s  %9s  %-5s  %s\n", r.width, "FROM", r.width, "TO", "ROUND TRIP µs", "PUT MB/s", "GET MB/s", "DATA", "TRANSPORT")
}

// add prints a round. Each pair's origin has a row, which its target may add to.
func (r *report) add(links []link) {
	order := func(l link) int {
		if l.Back {
			return 2*l.Pair.From + 1
		}
		return 2 * l.Pair.From
	}
	slices.SortFunc(links, func(a, b link) int { return cmp.Compare(order(a), order(b)) })
	for _, l := range links {
		own := hostDevice{l.Pair.From, l.Way.carrier()}
		if l.Back {
			l.Pair.From, l.Pair.To, own.host = l.Pair.To, l.Pair.From, l.Pair.To
		}
		if !l.Back {
			r.addRow(l)
		} else if l.Way.Device != "" && !r.shown[own] {
			r.explain(fmt.Sprintf("      %s answers by %s", r.hosts[own.host].Name, own.device), l.Way)
		}
		r.shown[own] = true
		r.found.add(r.name(l.Pair), l.Way.Limits...)
	}
}

func (r *report) addRow(l link) {
	data := "right"
	if l.Fault != "" {
		data = "WRONG"
	}
	r.explain(fmt.Sprintf("%-*s  %-*s  %13.2f  %9.0f  %9.0f  %-5s  %s", r.width, r.hosts[l.Pair.From].Name, r.width, r.hosts[l.Pair.To].Name,
		l.Latency.Seconds()*1e6, l.Puts/1e6, l.Gets/1e6, data, l.Way.carrier()), l.Way)
	l.Way = way{} // there are as many links as the square of the hosts
	r.links = append(r.links, l)
}

// explain prints a line with the number of a note on its choice of transport, and then the note if it is new.
func (r *report) explain(line string, w way) {
	why := strings.Join(w.Why, "\n      ")
	note, known := r.notes[why]
	if !known {
		note = len(r.notes) + 1
		r.notes[why] = note
	}
	fmt.Fprintf(r.w, "%s [%d]\n", line, note)
	if !known {
		fmt.Fprintf(r.w, "  %-3s %s\n", fmt.Sprintf("[%d]", note), why)
	}
}

// end lists what is in the way, and returns an error if any data was wrong.
func (r *report) end() error {
	r.findSlowLinks()
	found := r.found
	if len(found.order) == 0 {
		fmt.Fprintln(r.w, "\nNo limit is in the way of a job of this size.")
	}
	for _, limit := range found.order {
		fmt.Fprintf(r.w, "\nOn %s: %s\n  Remedy: %s\n", found.places(limit), limit.What, limit.Remedy)
	}
	var faults []string
	for _, l := range r.links {
		if l.Fault != "" {
			faults = append(faults, fmt.Sprintf("%s: %s", r.name(l.Pair), l.Fault))
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("data arrived wrong on %d of %d links:\n  %s", len(faults), len(r.links), strings.Join(faults, "\n  "))
	}
	return nil
}

func (r *report) name(p pair) string { return r.hosts[p.From].Name + " to " + r.hosts[p.To].Name }

// findings has each limit once, with all the places where it was met.
type findings struct {
	order []transport.Limit
	where map[transport.Limit][]string
}

func (f *findings) add(place string, limits ...transport.Limit) {
	if f.where == nil {
		f.where = map[transport.Limit][]string{}
	}
	for _, limit := range limits {
		if f.where[limit] == nil {
			f.order = append(f.order, limit)
		}
		if places := f.where[limit]; len(places) == 0 || places[len(places)-1] != place { // both ranks of one host may report it
			f.where[limit] = append(places, place)
		}
	}
}

// mostPlaces is how many are named for one limit. One that every link has would otherwise fill pages.
const mostPlaces = 16

func (f *findings) places(limit transport.Limit) string {
	all := f.where[limit]
	if len(all) <= mostPlaces {
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(all[:mostPlaces], ", "), len(all)-mostPlaces)
}

var (
	otherVersion = transport.Limit{What: "Farside's version is not that of the first host", Remedy: "install one build on every host"}
	slowLink     = transport.Limit{
		What:   "under half the bandwidth that most pairs of hosts have",
		Remedy: "look at the cables, the ports' speeds and errors, and what else runs there",
	}
)

func (r *report) findSlowLinks() {
	var rates []float64
	for _, l := range r.links {
		if l.Pair.From != l.Pair.To {
			rates = append(rates, min(l.Puts, l.Gets))
		}
	}
	slices.Sort(rates)
	for _, l := range r.links {
		if l.Pair.From != l.Pair.To && min(l.Puts, l.Gets) < rates[len(rates)/2]/2 {
			r.found.add(r.name(l.Pair), slowLink)
		}
	}
}
