package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRanks(t *testing.T) {
	require.Equal(t, "rank 3", Ranks([]int{3, 3}))
	require.Equal(t, "ranks 0-2,5,7-8", Ranks([]int{8, 0, 2, 1, 5, 7}))
}

func TestBarrierAndLock(t *testing.T) {
	s := Snapshot{Size: 4}
	for rank := range 3 {
		barrier := Wait{Call: "Barrier", Where: "main.go:41", Ranks: []int{0, 1, 2, 3}, Group: 1, Seq: 5, Waited: time.Duration(rank) * 1300 * time.Millisecond}
		s.Reports = append(s.Reports, Report{Rank: rank, Waits: []Wait{barrier}, Collectives: map[uint64]uint64{1: 5}})
	}
	s.Reports[1].Holds = []string{"heap+0x40"}
	s.Reports = append(s.Reports, Report{
		Rank: 3, Waits: []Wait{{Call: "Lock", Where: "main.go:37", Lock: "heap+0x40"}}, Collectives: map[uint64]uint64{1: 4, 2: 9},
	})
	require.Equal(t, `ranks 0-2 in Barrier at main.go:41, missing rank 3 (2s)
rank 3 in Lock at main.go:37, waits for a lock held by rank 1 [heap+0x40]
likely deadlock: rank 3 waits for rank 1, which waits for rank 3`, Explain(s))
}

func TestRanksThatDoNotWait(t *testing.T) {
	word := Wait{Call: "WaitUntil", Detail: "for the word at heap+0x40 to be >= 3"}
	post := Wait{Call: "Start", Detail: "for Post on window 2", Ranks: []int{2}}
	require.Equal(t, `ranks 0-1 in WaitUntil, wait for the word at heap+0x40 to be >= 3
rank 1 in Start, waits for Post on window 2 from rank 2
rank 2 is running outside the library
rank 3 is stopped by a signal
ranks 4,6 are not answering
rank 5 has exited`, Explain(Snapshot{
		Size:    7,
		Reports: []Report{{Rank: 0, Waits: []Wait{word, word}}, {Rank: 1, Waits: []Wait{word, post}}, {Rank: 2}},
		Absent:  map[int]Absence{3: Stopped, 5: Exited},
	}))
}

func TestWaitingForOnesOwnGoroutineIsNoCycle(t *testing.T) {
	r := Report{Waits: []Wait{{Call: "Lock", Lock: "l"}}, Holds: []string{"l"}}
	require.Equal(t, "rank 0 in Lock, waits for a lock held by rank 0 [l]", Explain(Snapshot{Size: 1, Reports: []Report{r}}))
}

func TestPollsAndProcesses(t *testing.T) {
	flag := Poll{Call: "AtomicFetch", Where: "main.go:9", Detail: "heap+0x40", Rank: 3, Count: 100}
	steal := func(rank int, word string) Poll {
		return Poll{Call: "Get", Where: "main.go:20", Detail: word, Rank: rank, Count: 70}
	}
	s := Snapshot{Size: 4, Reports: []Report{
		{Rank: 0, PID: 10, Polls: []Poll{flag}},
		{Rank: 1, PID: 11, Polls: []Poll{flag, steal(0, "heap+0x0"), steal(2, "heap+0x8")}},
		{Rank: 2, PID: 12},
		{Rank: 3, PID: 13},
	}}
	require.Equal(t, `ranks 0-1 in AtomicFetch at main.go:9, poll heap+0x40 of rank 3 (processes 10, 11)
rank 1 in Get at main.go:20, polls several words of ranks 0,2 (process 11)
ranks 2-3 are running outside the library`, Explain(s))

	s.Size, s.Reports = 6, nil
	for rank := range s.Size {
		s.Reports = append(s.Reports, Report{Rank: rank, PID: 10 + rank, Host: []string{"a", "b"}[rank%2], Polls: []Poll{flag}})
	}
	require.Contains(t, Explain(s), "of rank 3 (processes 10 on a, 11 on b, 12 on a, 13 on b and 2 more)")
}

func TestMembersOfOneCollectiveDoNotWaitForEachOther(t *testing.T) {
	exchange := Wait{Call: "Exchange", Detail: "for the others", Ranks: []int{0, 1, 2}, Group: 7, Seq: 1}
	entered := map[uint64]uint64{7: 1}
	s := Snapshot{Size: 3, Reports: []Report{
		{Rank: 0, Waits: []Wait{exchange}, Collectives: entered}, {Rank: 1, Waits: []Wait{exchange}, Collectives: entered}, {Rank: 2, Collectives: entered},
	}}
	require.Equal(t, "ranks 0-1 in Exchange, wait for the others\nrank 2 is running outside the library", Explain(s))
}
