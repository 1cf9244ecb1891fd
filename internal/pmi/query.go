package pmi

import (
	"encoding/json"
	"time"

	"github.com/farside/farside/internal/status"
)

// answerDelay is how long ranks have to describe themselves.
const answerDelay = 2 * time.Second

// statusQuery is one round of asking every rank what it is doing.
type statusQuery struct {
	id      int64
	pending map[int]bool
	reports map[int]status.Report
	askers  []func(status.Snapshot)
}

// SetStopped records that a signal has stopped a rank, or let it continue.
func (s *Server) SetStopped(rank int, stopped bool) { s.clients[rank].stopped = stopped }

// Inquire calls asker once the ranks have described themselves, or have had time to.
func (s *Server) Inquire(asker func(status.Snapshot)) {
	if s.query != nil {
		s.query.askers = append(s.query.askers, asker)
		return
	}
	q := &statusQuery{id: time.Now().UnixNano(), pending: map[int]bool{}, reports: map[int]status.Report{}}
	q.askers, s.query = append(q.askers, asker), q
	query := command(cmdQuery).withInt("id", q.id).line()
	for rank, c := range s.clients {
		if s.listening(rank) && !c.stopped {
			q.pending[rank] = true
			s.job.Send(rank, query)
		}
	}
	if len(q.pending) == 0 {
		s.finish(q)
		return
	}
	s.job.After(answerDelay, func() { s.finish(q) })
}

func (s *Server) reported(rank int, id int64, encoded []byte) {
	if s.query == nil || s.query.id != id {
		return
	}
	var report status.Report
	if json.Unmarshal(encoded, &report) == nil {
		s.query.reports[rank] = report
	}
	s.answered(rank)
}

// answered stops the query, if there is one, from waiting for a rank.
func (s *Server) answered(rank int) {
	if q := s.query; q != nil {
		if delete(q.pending, rank); len(q.pending) == 0 {
			s.finish(q)
		}
	}
}

func (s *Server) finish(q *statusQuery) {
	if s.query != q {
		return
	}
	s.query = nil
	waiting, missing := s.waitingAndMissing()
	for _, rank := range waiting {
		report := q.reports[rank]
		report.Waits = append(report.Waits, status.StartUp(missing))
		q.reports[rank] = report
	}
	snapshot := status.Snapshot{Size: len(s.clients), Absent: map[int]status.Absence{}}
	for rank, c := range s.clients {
		if report, ok := q.reports[rank]; ok && !c.stopped {
			report.Rank = rank
			snapshot.Reports = append(snapshot.Reports, report)
		} else {
			snapshot.Absent[rank] = c.absence()
		}
	}
	for _, asker := range q.askers {
		asker(snapshot)
	}
}

func (c client) absence() status.Absence {
	switch {
	case c.stopped:
		return status.Stopped
	case c.plain == Joined && c.extended != Joined:
		return status.Foreign
	}
	return [...]status.Absence{Unjoined: status.Unjoined, Joined: status.Silent, Left: status.Closed, Gone: status.Exited}[c.phase()]
}
