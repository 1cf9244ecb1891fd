package transport

import (
	"fmt"
	"slices"
	"strings"
)

// Kind names a way of carrying bytes.
type Kind uint8

// The kinds, from the most to the least preferred.
const (
	None Kind = iota
	CMA       // process_vm_writev, between processes of one host
	Shm
	Verbs
	TCP
	KindCount
)

// abilities says what a kind can do. Lanes are chosen from these alone.
type abilities struct {
	name     string
	hostOnly bool
	messages bool // carries the served protocol, and so bulk data as a pipeline
	zeroCopy bool // lets one process reach another's buffer
	revokes  bool // can withdraw that access
}

var abilitiesOf = [KindCount]abilities{
	None:  {name: "none"},
	CMA:   {name: "cma", hostOnly: true, zeroCopy: true},
	Shm:   {name: "shm", hostOnly: true, messages: true},
	Verbs: {name: "verbs", messages: true, zeroCopy: true, revokes: true},
	TCP:   {name: "tcp", messages: true},
}

func (k Kind) String() string { return abilitiesOf[k].name }

// Set is a set of kinds.
type Set uint8

// With returns the set with k added.
func (s Set) With(k Kind) Set { return s | 1<<k }

// Without returns the set with k removed.
func (s Set) Without(k Kind) Set { return s &^ (1 << k) }

// Has reports whether k is in the set.
func (s Set) Has(k Kind) bool { return s&(1<<k) != 0 }

// Named returns the kinds that the transports setting allows; no names means all.
// CMA belongs to shm.
func Named(names []string) Set {
	var s Set
	for k := Shm; k < KindCount; k++ {
		if len(names) == 0 || slices.Contains(names, k.String()) {
			s = s.With(k)
		}
	}
	if s.Has(Shm) {
		s = s.With(CMA)
	}
	return s
}

// Route is what lane choice knows about a pair of ranks.
type Route struct {
	Available Set // what both ends have
	SameHost  bool
	// MustRevoke is set when a rank outlives its peers' failures, and so has to be able
	// to take its buffers back.
	MustRevoke bool
}

// Lanes is the choice for a pair of ranks.
type Lanes struct {
	Short Kind // None if nothing reaches the peer
	Bulk  Kind
	// ZeroCopy tells that Bulk moves data without the target's help. Otherwise Bulk is Short,
	// used as a pipeline.
	ZeroCopy bool
}

// Choose picks the lanes for a route.
func (r Route) Choose() Lanes {
	var lanes Lanes
	for k := CMA; k < KindCount && lanes.Short == None; k++ {
		can := abilitiesOf[k]
		if !r.reaches(k) {
			continue
		}
		if can.zeroCopy && !lanes.ZeroCopy && (can.revokes || !r.MustRevoke) {
			lanes.Bulk, lanes.ZeroCopy = k, true
		}
		if can.messages {
			lanes.Short = k
		}
	}
	// A pipeline lends no buffer, so it never needs to revoke one.
	if !lanes.ZeroCopy {
		lanes.Bulk = lanes.Short
	}
	return lanes
}

func (r Route) reaches(k Kind) bool {
	return r.Available.Has(k) && (r.SameHost || !abilitiesOf[k].hostOnly)
}

// Reason says why Choose used k, or passed it over.
func (r Route) Reason(k Kind) string {
	lanes, can := r.Choose(), abilitiesOf[k]
	var uses []string
	if lanes.Short == k {
		uses = append(uses, "short messages")
	}
	switch {
	case lanes.Bulk == k && lanes.ZeroCopy:
		uses = append(uses, "bulk data, zero-copy")
	case lanes.Bulk == k:
		uses = append(uses, "bulk data, as a pipeline")
	}
	switch {
	case uses != nil:
		return "carries " + strings.Join(uses, " and ")
	case !r.Available.Has(k):
		return "not available, or turned off"
	case !r.reaches(k):
		return "does not leave the host"
	case can.zeroCopy && !can.revokes && r.MustRevoke:
		return "cannot revoke access to a buffer, which peer_failure=report needs"
	default:
		return fmt.Sprintf("slower than %v", lanes.Short)
	}
}
