package launch

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/launch/node"
)

func TestBlame(t *testing.T) {
	at := func(ms int64, rank int, cause string) *Failure {
		return &Failure{Rank: rank, Cause: cause, at: time.UnixMilli(ms)}
	}
	killed, host, onHost := at(4, 2, "died"), at(2, node.NoRank, "host b is gone"), at(1, 1, "was lost")
	killed.Signal, host.Host, onHost.Host = syscall.SIGKILL, "b", "b"
	for want, v := range map[string]failures{
		"rank 1 aborted":                 {faults: []*Failure{at(2, 0, "exited"), at(1, 1, "aborted")}},
		"rank 1 exited, and fell silent": {faults: []*Failure{at(2, 1, "exited")}, accusations: map[int]*Failure{0: at(1, 1, "fell silent")}},
		"rank 1 exited":                  {faults: []*Failure{at(1, 1, "exited")}, accusations: map[int]*Failure{0: at(2, 1, "was lost")}},
		"rank 1 fell silent":             {faults: []*Failure{at(2, node.NoRank, "the job was cancelled")}, accusations: map[int]*Failure{0: at(1, 1, "fell silent")}},
		"rank 2 died": {
			faults:      []*Failure{at(2, 0, "exited"), at(3, 1, "exited"), killed},
			accusations: map[int]*Failure{0: at(1, 2, "was lost")},
		},
		"rank 3 fell silent": { // clocks may put the consequence first
			faults:      []*Failure{at(3, 1, "exited")},
			accusations: map[int]*Failure{0: at(1, 1, "was lost"), 1: at(2, 3, "fell silent")},
		},
		"rank 0 was cut off": {accusations: map[int]*Failure{0: at(2, 1, "was cut off"), 1: at(1, 0, "was cut off")}},
		"rank 4 exited":      {faults: []*Failure{at(1, 4, "exited")}, accusations: map[int]*Failure{0: at(2, 1, "was lost")}},
		"host b is gone":     {faults: []*Failure{host}, accusations: map[int]*Failure{0: onHost}},
	} {
		require.Equal(t, want, v.blame().String())
	}
	require.Nil(t, new(failures).blame())
}
