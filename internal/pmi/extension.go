package pmi

import (
	"time"

	"github.com/farside/farside/internal/config"
)

// version changes whenever the extension does in a way that the other end could not ignore.
const version = 1

// extensionPrefix starts every command of the extension, and none of plain PMI-1.
const extensionPrefix = "farside_"

// The extension. Only an allgather is answered, so joining and leaving cost no round trip.
const (
	// From a rank.
	cmdJoin      = "farside_join"      // version, survive, timeout, no_exit_handlers
	cmdLeave     = "farside_leave"     //
	cmdAllgather = "farside_allgather" // value, and perhaps of: the ranks whose values are wanted
	cmdLate      = "farside_late"      // waited: the allgather has outlasted start_timeout
	cmdAbort     = "farside_abort"     // status, cause, at
	cmdLost      = "farside_lost"      // rank, cause, at
	cmdReport    = "farside_report"    // id, value

	// From the server.
	cmdGathered = "farside_gathered" // value and perhaps picked, or cause
	cmdQuery    = "farside_query"    // id
	cmdFailed   = "farside_failed"   // status, cause
)

// Policy is how a rank wants its launcher to treat failures.
type Policy struct {
	// Survive lets this rank run on when another one dies.
	Survive bool
	// PeerTimeout is how long this rank may stay stopped. Zero means for ever.
	PeerTimeout time.Duration
	// NoExitHandlers says that an MPI in this process may never send its finalize, which MPICH leaves to C's exit.
	NoExitHandlers bool
}

// PolicyOf reads the policy from the settings.
func PolicyOf(s *config.Settings) Policy {
	return Policy{Survive: config.PeerFailure.Get(s) == config.FailureReport, PeerTimeout: config.PeerTimeout.Get(s)}
}
