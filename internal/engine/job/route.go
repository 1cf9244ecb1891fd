package job

import (
	"github.com/farside/farside/internal/transport"
)

// Route describes what could carry operations to a rank.
func (j *Job) Route(rank int) transport.Route { return j.routeTo(j.directory.site(rank)) }

func (j *Job) routeTo(s *site) transport.Route {
	return transport.Route{Table: s.Abilities.Common(j.directory.site(j.rank).Abilities), SameHost: s.Host == j.own.Host, MustRevoke: j.survives}
}

func (j *Job) probed() (t transport.Table) {
	for lane := range t {
		t[lane] = j.caps[lane].Abilities
	}
	return t
}

// Lanes returns the choice for a rank.
func (j *Job) Lanes(rank int) transport.Lanes { return j.lanes[j.directory.entries[rank].Site] }

// Caps returns what a lane's transport can do on this host.
func (j *Job) Caps(lane transport.Lane) transport.Caps {
	if lane == transport.NoLane {
		return transport.Caps{}
	}
	return j.caps[lane]
}

// Everywhere returns the abilities that a lane's transport has on every rank.
func (j *Job) Everywhere(lane transport.Lane) transport.Abilities {
	can := j.caps[lane].Abilities
	for i := range j.directory.sites {
		can &= j.directory.sites[i].Abilities[lane]
	}
	return can
}

// DriverAddress returns what a lane's provider published on a rank.
func (j *Job) DriverAddress(lane transport.Lane, rank int) []byte {
	return j.directory.driverAddress(lane, rank)
}

// Survives reports whether this rank outlives the loss of a peer: peer_failure=report.
func (j *Job) Survives() bool { return j.survives }

// DirectWithinHosts reports whether ranks of one host reach each other's segments by the direct path.
func (j *Job) DirectWithinHosts() bool { return j.mapping }

// Direct reports whether the rank's segments are reached by the direct path.
func (j *Job) Direct(rank int) bool { return rank == j.rank || j.mapping && j.SameHost(rank) }
