package wpool

import "github.com/farside/farside/internal/engine"

// The causes of errors from every Farside package, for [errors.Is].
var (
	// ErrClosed is a call on something that has been closed.
	ErrClosed = engine.ErrClosed
	// ErrRange is an access outside the memory that its target exposed.
	ErrRange = engine.ErrRange
	// ErrAlign is a misaligned atomic operation, or an alignment that cannot be had.
	ErrAlign = engine.ErrAlign
	// ErrNoMemory is an allocation past a limit, which the error names.
	ErrNoMemory = engine.ErrNoMemory
	// ErrPeerLost is a rank that died or fell silent, which the error names.
	ErrPeerLost = engine.ErrPeerLost
	// ErrAborted is a job that one of its ranks ended.
	ErrAborted = engine.ErrAborted
)
