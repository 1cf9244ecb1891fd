package desk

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

// answerDelay is how long a rank has to describe itself.
const answerDelay = 2 * time.Second

// OpenRank is for a rank whose launcher passes on no questions. Each rank answers for itself with report, a
// status.Report in JSON. The first on each host also opens the job's desk, and asks the others there.
func OpenRank(job string, rank, size int, report func() []byte) (closeDesk func()) {
	name := sha256.Sum256([]byte(job)) // a socket's name is short
	ranks := fmt.Sprintf("%s%x/", userPrefix("rank"), name[:12])
	closeOwn := serve(ranks+strconv.Itoa(rank), func(answer func([]byte)) { go func() { answer(report()) }() })
	claim, err := net.ListenUnix("unix", address(ranks+"first"))
	if err != nil {
		return closeOwn
	}
	closeJob := Open(func(answer func(status.Snapshot)) { go func() { answer(survey(ranks, size)) }() })
	return func() {
		closeJob()
		_ = claim.Close()
		closeOwn()
	}
}

// survey asks the ranks that listen under the prefix.
func survey(prefix string, size int) status.Snapshot {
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
			encoded, err := visit(prefix+strconv.Itoa(rank), answerDelay)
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
