package am

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/direct"
)

// Kind is what an operation does.
type Kind uint8

// The kinds.
const (
	Put Kind = iota
	Get
	Atomic
	Accumulate
	CompareSwap // of the accumulate family: Src is the old element, and then the new
	Message
)

// Update is a member of MPI's accumulate family: atomic per element against the rest of it,
// on every path. The caller has checked [apply.Allowed].
type Update struct {
	Op   apply.Op
	Type apply.Type
}

// An Op is one call's operation, whole. Its Detail may be on the caller's stack, and so may its buffers
// if it is Blocking. Whoever keeps either after returning must have made sure that it is not.
type Op struct {
	Kind     Kind
	Internal bool // made by a lock or a collective, not by the user
	Blocking bool // its buffers are free, or filled, when the call returns
	Urgent   bool // it is not coalesced
	Fenced   bool // it follows its context's earlier operations to the rank, as a signal or a message does
	Update   Update

	Rank   int
	Region uint64 // or a message's tag
	Offset int64
	Bytes  int64 // that it touches at the target

	Src, Dst []byte // what it sends and what it fetches; either may be nil
	Atomic   direct.Atomic
	Detail   *Detail // nil for a contiguous operation
}

// Detail holds the layouts of an operation. Each covers the same number of bytes.
type Detail struct {
	Target           []apply.Run // relative to Offset
	Src, Dst         []apply.Run // relative to their bases in the buffers
	SrcBase, DstBase int64
}
