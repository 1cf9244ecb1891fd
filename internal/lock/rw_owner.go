package lock

// Where ranks outlive one another, each keeps an owner record beside the lock, from before it takes a ticket
// until after it has released. The survivors read it to tell whether a lost rank is in their way.
// A record is two words: the mode, with rwTicketed once the second holds the ticket.
const (
	rwOwnerRecordSize = 16
	rwTicketed        = 1 << 16
)

func (s *RWSet) ownerRecordAt(member int) int64 {
	return s.ownerRecords + rwOwnerRecordSize*int64(member)
}

func (l *rwLock) recordRequest(mode RWMode) {
	if s := l.set; s.robust {
		s.send(l.area, rwStore(s.ownerRecordAt(s.members.Me), uint64(mode)))
	}
}

func (l *rwLock) recordTicket(mode RWMode, ticket counter) {
	if s := l.set; s.robust {
		s.send(l.area, rwStore(s.ownerRecordAt(s.members.Me)+8, uint64(ticket)))
		s.send(l.area, rwStore(s.ownerRecordAt(s.members.Me), uint64(mode)|rwTicketed))
		s.internal.Push()
	}
}

// lossAhead returns the loss of a member that keeps the ticket from ever being granted, or nil.
func (l *rwLock) lossAhead(ticket counter, mode RWMode) error {
	s := l.set
	if err := s.pool.Err(); err != nil {
		return err
	}
	for member, rank := range s.members.Ranks {
		loss := s.pool.PeerErr(rank)
		if loss == nil {
			continue
		}
		got, err := s.fetchBatch(l.area, rwLoad(s.ownerRecordAt(member)), rwLoad(s.ownerRecordAt(member)+8), rwLoad(l.completions()))
		if err != nil {
			return err
		}
		if completions := counter(got[2]); !completions.admits(ticket, mode) && obstructs(got[0], counter(got[1]), completions, ticket, mode) {
			return loss
		}
	}
	return nil
}

// obstructs reports whether an owner record, whose member will never release, may hold up a ticket.
func obstructs(record uint64, recorded, completions, ticket counter, mode RWMode) bool {
	switch {
	case record&rwTicketed == 0:
		return record != 0 // lost while taking a ticket, so its place is unknown
	case int32(ticket.place()-recorded.place()) < 0:
		return false // it came later
	case int32(completions.writers()-recorded.writers()) > 0:
		return false // it had released
	}
	// Only a reader behind a reader, with no writer between them, is free of it.
	return mode == RWExclusive || ticket.writers() != recorded.writers()
}
