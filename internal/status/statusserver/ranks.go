package statusserver

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/farside/farside/internal/status"
)

// answerTimeout is how long a rank has to describe itself.
const answerTimeout = 2 * time.Second

// StartRank is for a rank whose launcher passes on no questions. Each rank answers for itself with report, a
// status.Report in JSON. The first on each host also starts the job's server, and asks the others there.
func StartRank(job string, rank, size int, report func() []byte) (stop func()) {
	name := sha256.Sum256([]byte(job)) // a socket's name is short
	ranks := fmt.Sprintf("%s%x/", userPrefix("rank"), name[:12])
	stopOwn := serve(ranks+strconv.Itoa(rank), func(answer func([]byte)) { go func() { answer(report()) }() })
	first, err := net.ListenUnix("unix", address(ranks+"first"))
	if err != nil {
		return stopOwn
	}
	stopJob := Start(func(answer func(status.Snapshot)) { go func() { answer(askRanks(ranks, size)) }() })
	return func() {
		stopJob()
		_ = first.Close()
		stopOwn()
	}
}

// askRanks asks the ranks that listen under the prefix.
func askRanks(prefix string, size int) status.Snapshot {
	s := status.Snapshot{Size: size, Absent: make(map[int]status.Absence)}
	here, _ := numbered(prefix)
	for rank := range size {
		s.Absent[rank] = status.Elsewhere
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, rank := range here {
		asking.Go(func() {
			var report status.Report
			encoded, err := query(prefix+strconv.Itoa(rank), answerTimeout)
			mu.Lock()
			defer mu.Unlock()
			if s.Absent[rank] = status.Silent; err == nil && json.Unmarshal(encoded, &report) == nil {
				report.Rank = rank
				s.Reports = append(s.Reports, report)
			}
		})
	}
	asking.Wait()
	return s
}
