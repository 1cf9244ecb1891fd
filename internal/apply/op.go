package apply

import "strconv"

// Op is one of MPI's predefined reduction operations.
// Its values travel between processes, and zero is invalid.
type Op uint8

// The operations. Integers wrap around, and the logical operations give 0 or 1.
// On floats Min and Max are Go's: a NaN wins, and -0 is less than +0.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	LAnd
	LOr
	LXor
	BAnd
	BOr
	BXor
	MaxLoc  // the greater value, and of equal values the lesser index
	MinLoc  // the lesser value, and of equal values the lesser index
	Replace // the second operand
	NoOp    // the first operand
)

// An opSet has bit op set for each operation in it.
type opSet uint16

func (s opSet) has(op Op) bool { return s>>op&1 != 0 }

// The operations that MPI allows on each group of types.
const (
	anyTypeOps opSet = 1<<Replace | 1<<NoOp
	complexOps       = anyTypeOps | 1<<Sum | 1<<Prod
	floatOps         = complexOps | 1<<Min | 1<<Max
	boolOps          = anyTypeOps | 1<<LAnd | 1<<LOr | 1<<LXor
	byteOps          = anyTypeOps | 1<<BAnd | 1<<BOr | 1<<BXor
	integerOps       = floatOps | boolOps | byteOps
	pairOps          = anyTypeOps | 1<<MaxLoc | 1<<MinLoc
)

var opNames = [...]string{
	Sum: "Sum", Prod: "Prod", Min: "Min", Max: "Max",
	LAnd: "LAnd", LOr: "LOr", LXor: "LXor", BAnd: "BAnd", BOr: "BOr", BXor: "BXor",
	MaxLoc: "MaxLoc", MinLoc: "MinLoc", Replace: "Replace", NoOp: "NoOp",
}

// Allowed reports whether MPI defines op on t. It is false if either is invalid.
func Allowed(op Op, t Type) bool { return typeFacts[t].ops.has(op) }

// Valid reports whether op is one of the operations.
func (op Op) Valid() bool { return op >= Sum && op <= NoOp }

func (op Op) String() string {
	if !op.Valid() {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}
