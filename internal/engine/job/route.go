package job

import (
	"github.com/farside/farside/internal/transport"
)

// Route describes what could carry operations to a rank.
func (j *Job) Route(rank int) transport.Route {
	return transport.Route{Table: j.abilities(rank).Common(j.abilities(j.rank)), SameHost: j.SameHost(rank), MustRevoke: j.survives}
}

func (j *Job) abilities(rank int) transport.Table {
	if j.network != nil {
		return j.network[rank].Abilities
	}
	return j.probed()
}

func (j *Job) probed() (t transport.Table) {
	for lane := range t {
		t[lane] = j.caps[lane].Abilities
	}
	return t
}

// Lanes returns the choice for a rank, after Prepare.
func (j *Job) Lanes(rank int) transport.Lanes { return j.peers[rank].lanes }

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
	for rank := range j.network {
		can &= j.network[rank].Abilities[lane]
	}
	return can
}

// DriverAddress returns what a lane's provider published on a rank.
func (j *Job) DriverAddress(lane transport.Lane, rank int) []byte {
	if j.ofDrivers == nil {
		return nil
	}
	return j.ofDrivers[rank][lane]
}

// Survives reports whether this rank outlives the loss of a peer: peer_failure=report.
func (j *Job) Survives() bool { return j.survives }

// DirectWithinHosts reports whether ranks of one host reach each other's segments by the direct path.
func (j *Job) DirectWithinHosts() bool { return j.mapping }

// Direct reports whether the rank's segments are reached by the direct path.
func (j *Job) Direct(rank int) bool { return rank == j.rank || j.mapping && j.SameHost(rank) }
