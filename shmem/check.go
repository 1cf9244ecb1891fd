package shmem

import (
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// The atomicity domains of OpenSHMEM, which the race checker holds C programs to: a team's is that of the team it was split from.
const (
	worldDomain = iota
	sharedDomain
)

// newStream has the race checker, if there is one, follow a new context.
func newStream(ctx *engine.Context, domain uint8) *stream {
	check.Of(ctx.Pool()).Declare(ctx, check.OpenSHMEM, domain)
	return &stream{ctx: ctx}
}

// saw tells the race checker, if there is one, of words that have ended a wait or a test.
func (t *Team) saw(words []byte) {
	if checker := check.Of(t.job.pool); checker != nil {
		checker.Saw(sys.Address(words), int64(len(words)))
	}
}
