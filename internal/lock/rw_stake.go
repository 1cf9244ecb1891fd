package lock

// Where ranks outlive one another, each keeps a stake in the owner's area from before it takes a ticket
// until after it has released. The survivors read it to tell whether a lost rank is in their way.
// A stake is two words: the mode, with rwTicketed once the second holds the ticket.
const (
	rwStakeSize = 16
	rwTicketed  = 1 << 16
)

func (s *RWSet) stakeAt(member int) int64 { return s.stakes + rwStakeSize*int64(member) }

func (l *rwLock) stake(mode RWMode) {
	if s := l.set; s.staking {
		s.send(l.area, rwStore(s.stakeAt(s.me), uint64(mode)))
	}
}

func (l *rwLock) stakeTicket(mode RWMode, ticket tally) {
	if s := l.set; s.staking {
		s.send(l.area, rwStore(s.stakeAt(s.me)+8, uint64(ticket)))
		s.send(l.area, rwStore(s.stakeAt(s.me), uint64(mode)|rwTicketed))
		s.handle.Push()
	}
}

// lossAhead returns the loss of a member that keeps the ticket from ever being granted, or nil.
func (l *rwLock) lossAhead(ticket tally, mode RWMode) error {
	s := l.set
	if err := s.pool.Err(); err != nil {
		return err
	}
	for member := range s.members {
		loss := s.pool.PeerErr(s.Area(member).Rank)
		if loss == nil {
			continue
		}
		got, err := s.roundTrip(l.area, rwLoad(s.stakeAt(member)), rwLoad(s.stakeAt(member)+8), rwLoad(l.completions()))
		if err != nil {
			return err
		}
		if completions := tally(got[2]); !completions.admits(ticket, mode) && obstructs(got[0], tally(got[1]), completions, ticket, mode) {
			return loss
		}
	}
	return nil
}

// obstructs reports whether a stake, whose member will never release, may hold up a ticket.
func obstructs(stake uint64, staked, completions, ticket tally, mode RWMode) bool {
	switch {
	case stake&rwTicketed == 0:
		return stake != 0 // lost while taking a ticket, so its place is unknown
	case int32(ticket.place()-staked.place()) < 0:
		return false // it came later
	case int32(completions.writers()-staked.writers()) > 0:
		return false // it had released
	}
	// Only a reader behind a reader, with no writer between them, is free of it.
	return mode == RWExclusive || ticket.writers() != staked.writers()
}
