package engine

import (
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/progress"
)

// Mapped is the start of a rank's segment, as a fast path sees it.
type Mapped = direct.Control

// The parts' other types that the layers above use. Each is documented in its part.
//
//nolint:revive // one comment serves them all
type (
	Descriptor = direct.Descriptor
	Atomic     = direct.Atomic
	EventCount = direct.EventCount

	Dependency   = job.Dependency
	LostError    = job.LostError
	ClosingError = job.ClosingError
	AbortError   = job.AbortError

	Wait        = progress.Wait
	Wakeup      = progress.Wakeup
	Reporter    = progress.Reporter
	Participant = progress.Participant

	Region       = memory.Region
	RegionChange = memory.Change
	Symmetric    = memory.Symmetric
	Remote       = memory.Remote
	Block        = memory.Block

	Op      = am.Op
	Update  = am.Update
	Request = am.Request
	Handler = am.Handler
)

// The parts' constants.
const (
	AllRanks   = job.AllRanks
	Launcher   = job.Launcher
	MaxAlign   = memory.MaxAlign
	MaxCopied  = am.MaxCopied
	MaxMessage = am.MaxMessage
)

// The causes that callers tell apart, with errors.Is.
var (
	ErrClosed   = job.ErrClosed
	ErrRange    = job.ErrRange
	ErrAlign    = job.ErrAlign
	ErrNoMemory = job.ErrNoMemory
	ErrPeerLost = job.ErrPeerLost
	ErrAborted  = job.ErrAborted
)

// CallSite names the library call that the calling goroutine is in, and the user's line that made it.
func CallSite() (call, where string) { return progress.CallSite() }

// CheckHostMemory returns an error unless this host, and this cgroup, have n bytes to spare.
func CheckHostMemory(n int64) error { return memory.CheckHostMemory(n) }

// PublicRemote is a Remote with no exported field, so that wpool can define its type from it.
type PublicRemote struct{ remote Remote }

// Inner returns the Remote.
func (r *PublicRemote) Inner() *Remote { return &r.remote }

// Unmapped is [memory.Unmapped].
func Unmapped() *Remote { return memory.Unmapped() }
