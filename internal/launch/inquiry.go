package launch

import (
	"encoding/json"
	"time"

	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/desk"
)

// answerDelay is how long ranks have to describe themselves.
const answerDelay = 2 * time.Second

// inquiry is one round of asking every rank what it is doing.
type inquiry struct {
	id      int64
	pending map[int]bool
	reports map[int]status.Report
	askers  []func(status.Snapshot)
}

// inquire calls asker, on the supervisor's goroutine, once the ranks have answered or have had time to.
func (s *supervisor) inquire(asker func(status.Snapshot)) {
	if s.inquiry != nil {
		s.inquiry.askers = append(s.inquiry.askers, asker)
		return
	}
	q := &inquiry{id: time.Now().UnixNano(), pending: map[int]bool{}, reports: map[int]status.Report{}, askers: []func(status.Snapshot){asker}}
	s.inquiry = q
	for r := range s.ranks {
		if !s.ranks[r].stopped && s.server.Query(r, q.id) {
			q.pending[r] = true
		}
	}
	if len(q.pending) == 0 {
		s.finish(q)
		return
	}
	s.after(answerDelay, func() { s.finish(q) })
}

// Reported implements pmi.Owner.
func (s *supervisor) Reported(r int, id int64, encoded []byte) {
	q := s.inquiry
	if q == nil || q.id != id {
		return
	}
	var report status.Report
	if json.Unmarshal(encoded, &report) == nil {
		report.Rank = r
		q.reports[r] = report
	}
	s.answered(r)
}

// answered stops the inquiry, if there is one, from waiting for a rank.
func (s *supervisor) answered(r int) {
	if q := s.inquiry; q != nil {
		if delete(q.pending, r); len(q.pending) == 0 {
			s.finish(q)
		}
	}
}

func (s *supervisor) finish(q *inquiry) {
	if s.inquiry != q {
		return
	}
	s.inquiry = nil
	waiting, missing := s.server.Exchange()
	for _, r := range waiting {
		report := q.reports[r]
		report.Rank = r
		report.Waits = append(report.Waits, status.StartUp(missing))
		q.reports[r] = report
	}
	snapshot := status.Snapshot{Size: len(s.ranks), Absent: map[int]status.Absence{}}
	for r := range s.ranks {
		if report, ok := q.reports[r]; ok && !s.ranks[r].stopped {
			snapshot.Reports = append(snapshot.Reports, report)
		} else {
			snapshot.Absent[r] = s.absence(r)
		}
	}
	for _, asker := range q.askers {
		asker(snapshot)
	}
}

func (s *supervisor) absence(r int) status.Absence {
	if s.ranks[r].stopped {
		return status.Stopped
	}
	return map[pmi.Phase]status.Absence{
		pmi.Unjoined: status.Unjoined, pmi.Joined: status.Silent, pmi.Left: status.Closed, pmi.Gone: status.Exited,
	}[s.server.Phase(r)]
}

// answerStatus serves farside status until the result is called. A job runs even if nobody can ask about it.
func (s *supervisor) answerStatus() (stop func()) {
	closeDesk, err := desk.Open(func() string {
		explained := make(chan string, 1)
		s.post(func() { s.inquire(func(snapshot status.Snapshot) { explained <- status.Explain(snapshot) }) })
		select {
		case text := <-explained:
			return text
		case <-s.over:
			return "the job has ended"
		}
	})
	if err != nil {
		return func() {}
	}
	return closeDesk
}
