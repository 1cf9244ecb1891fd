package transport

import "strings"

// A Lane is a provider's place in the list of them.
type Lane int8

const (
	// NoLane is the lane to a peer that nothing reaches.
	NoLane Lane = -1
	// MaxProviders bounds the list.
	MaxProviders = 8
)

// Table holds each provider's abilities, by lane. One that is absent has none.
type Table [MaxProviders]Abilities

// Common returns what two ranks with these tables both have.
func (t Table) Common(u Table) Table {
	t, u = t.oneRegistrar(), u.oneRegistrar()
	for lane := range t {
		t[lane] &= u[lane]
	}
	return t
}

// oneRegistrar leaves RMA to the first lane that has it. A rank registers its memory with one transport,
// whose keys mean nothing to another.
func (t Table) oneRegistrar() Table {
	taken := false
	for lane, can := range t {
		if taken {
			t[lane] &^= RMA
		}
		taken = taken || can.Has(RMA)
	}
	return t
}

// Route is what lane choice knows about a pair of ranks.
type Route struct {
	Table    // what both ends have
	SameHost bool
	// MustRevoke is set when a rank outlives its peers' failures, and so has to be able
	// to take its buffers back.
	MustRevoke bool
}

// Lanes is the choice for a pair of ranks.
type Lanes struct {
	Short Lane
	// Bulk moves data without the target's CPU if it can, and is otherwise Short, used as a pipeline.
	Bulk Lane
	// Offload is CrossMemory or RMA, whichever Bulk uses, or else 0.
	Offload Abilities
}

// Choose picks the first lane that carries messages, and for bulk data the first up to it that needs no copy.
func (r Route) Choose() Lanes {
	lanes := Lanes{Short: NoLane}
	for lane := Lane(0); lane < MaxProviders && lanes.Short == NoLane; lane++ {
		can := r.Table[lane]
		if !r.reaches(lane) {
			continue
		}
		if can.zeroCopy() && lanes.Offload == 0 && (can.Has(Revokes) || !r.MustRevoke) {
			lanes.Bulk, lanes.Offload = lane, can&(CrossMemory|RMA)
		}
		if can.Has(Messages) {
			lanes.Short = lane
		}
	}
	// A pipeline exposes no buffer, so it never needs to revoke one.
	if lanes.Offload == 0 {
		lanes.Bulk = lanes.Short
	}
	return lanes
}

// Carries reports whether the pair can exchange messages by a lane.
func (r Route) Carries(lane Lane) bool {
	return lane >= 0 && lane < MaxProviders && r.reaches(lane) && r.Table[lane].Has(Messages)
}

// After returns the next lane that carries messages, for when one cannot connect, or NoLane.
func (r Route) After(lane Lane) Lane {
	for lane++; lane < MaxProviders; lane++ {
		if r.Carries(lane) {
			return lane
		}
	}
	return NoLane
}

func (r Route) reaches(lane Lane) bool {
	return r.Table[lane] != 0 && (r.SameHost || r.Table[lane].Has(Network))
}

// Reason says why Choose used one of the providers, or passed it over.
func (r Route) Reason(providers []Provider, lane Lane) string {
	lanes, can := r.Choose(), r.Table[lane]
	var uses []string
	if lanes.Short == lane {
		uses = append(uses, "short messages")
	}
	switch {
	case lanes.Bulk == lane && lanes.Offload != 0:
		uses = append(uses, "bulk data, zero-copy")
	case lanes.Bulk == lane:
		uses = append(uses, "bulk data, as a pipeline")
	}
	switch {
	case uses != nil:
		return "carries " + strings.Join(uses, " and ")
	case can == 0:
		return "not available, or turned off"
	case !r.reaches(lane):
		return "does not leave the host"
	case can.zeroCopy() && !can.Has(Revokes) && r.MustRevoke:
		return "cannot revoke access to a buffer, which peer_failure=report needs"
	default:
		return "slower than " + providers[lanes.Short].Name()
	}
}
