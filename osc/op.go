package osc

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/osc/internal/datatype"
)

// An Op is what an accumulate does to each element of the target. Integers wrap around, and the
// logical operations give 0 or 1. On floats Min and Max are Go's: a NaN wins.
type Op uint8

// The operations, and the types that MPI allows them on.
const (
	Sum     = Op(apply.Sum)     // integers, floats, complex
	Prod    = Op(apply.Prod)    // integers, floats, complex
	Min     = Op(apply.Min)     // integers, floats
	Max     = Op(apply.Max)     // integers, floats
	LAnd    = Op(apply.LAnd)    // integers, Bool
	LOr     = Op(apply.LOr)     // integers, Bool
	LXor    = Op(apply.LXor)    // integers, Bool
	BAnd    = Op(apply.BAnd)    // integers, Byte
	BOr     = Op(apply.BOr)     // integers, Byte
	BXor    = Op(apply.BXor)    // integers, Byte
	MaxLoc  = Op(apply.MaxLoc)  // pairs: the greater value, and of equal ones the lesser index
	MinLoc  = Op(apply.MinLoc)  // pairs: the lesser value, and of equal ones the lesser index
	Replace = Op(apply.Replace) // any: an atomic put
	NoOp    = Op(apply.NoOp)    // any, in calls that fetch: an atomic get
)

func (op Op) String() string { return apply.Op(op).String() }

// check returns an error unless op is defined on basic, which is 0 for a mixture of types.
func (op Op) check(basic apply.Type, fetches bool) error {
	switch {
	case !apply.Op(op).Valid():
		return faultf(ErrOp, "%v is not an operation", op)
	case op == NoOp && !fetches:
		return faultf(ErrOp, "NoOp is only for calls that fetch")
	case basic == 0:
		return faultf(ErrType, "an accumulate needs a datatype built from one predefined type")
	case !apply.Allowed(apply.Op(op), basic):
		return faultf(ErrOp, "%v is not defined on %v", op, basic)
	}
	return nil
}

// anyAllowed returns some type on which op is defined, if it is valid.
func anyAllowed(op apply.Op) apply.Type {
	if op == apply.MaxLoc || op == apply.MinLoc {
		return apply.TwoInt
	}
	return apply.Int64
}

// swappable reports whether MPI defines compare-and-swap on a type: an integer, Bool or Byte.
func swappable(basic apply.Type) bool {
	return basic >= apply.Int8 && basic <= apply.Uint64 || basic == apply.Bool || basic == apply.Byte
}

func isPredefined(t *datatype.Type) bool { return t == datatype.Predefined(t.Basic()) }

// sameBasic reports whether two types are built from one predefined type.
func sameBasic(a, b apply.Type) bool {
	isByte := func(t apply.Type) bool { return t == apply.Byte || t == apply.Uint8 }
	return a == b || isByte(a) && isByte(b)
}
