//go:build cgo

package main

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/statusserver"
)

// statusServer answers farside status for this rank, in the name of its widest pool. It is under pools.
var statusServer struct {
	width int
	stop  func()
}

func serveStatus(p *mpiPool, worldRank, worldSize int) {
	if len(p.members) <= statusServer.width {
		return
	}
	if statusServer.stop != nil {
		statusServer.stop()
	}
	statusServer.width = len(p.members)
	statusServer.stop = statusserver.StartRank("mpi "+strconv.FormatUint(p.id, 16), worldRank, worldSize, func() []byte {
		encoded, _ := json.Marshal(reportPools()) // a Report always encodes
		return encoded
	})
}

func stopStatus() {
	pools.Lock()
	defer pools.Unlock()
	if statusServer.stop != nil {
		statusServer.stop()
		statusServer.stop = nil
	}
}

// reportPools is the reports of all the rank's pools as one, with the world's numbers for ranks.
func reportPools() status.Report {
	open := openPools()
	all := status.Report{Collectives: map[uint64]uint64{}}
	for _, p := range open {
		r := p.report()
		all.Host, all.PID, all.Holds = r.Host, r.PID, append(all.Holds, r.Holds...)
		for group, entered := range r.Collectives {
			all.Collectives[group^p.id] = entered // pools name their groups alike
		}
		for _, wait := range r.Waits {
			if wait.Group != 0 {
				wait.Group ^= p.id
			}
			wait.Ranks = slices.Clone(wait.Ranks)
			for i, rank := range wait.Ranks {
				wait.Ranks[i] = p.members[rank]
			}
			all.Waits = append(all.Waits, wait)
		}
		for _, poll := range r.Polls {
			poll.Rank = p.members[poll.Rank]
			all.Polls = append(all.Polls, poll)
		}
	}
	return all
}
