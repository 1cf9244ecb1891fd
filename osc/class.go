package osc

import (
	"errors"
	"strconv"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/osc/internal/datatype"
)

// A Class is one of MPI's error classes. It is an error itself, for use with [errors.Is].
// The numbers are Farside's own.
type Class uint16

// The classes.
const (
	Success        Class = iota
	ErrArg               // an argument that no other class covers
	ErrAssert            // an assertion that the call does not take
	ErrBase              // memory that is not an allocation or attachment
	ErrBuffer            // a buffer that is nil, or too short for its datatype
	ErrComm              // a communicator that is closed
	ErrCount             // a negative or overflowing count
	ErrDisp              // a negative displacement, or a unit that is not positive
	ErrGroup             // a list that names a rank twice, or leaves the caller out
	ErrInfoValue         // a bad value for a known info key
	ErrLockType          // neither Exclusive nor Shared
	ErrNoMem             // memory has run out
	ErrNotSame           // the ranks disagree on a collective
	ErrOp                // an operation that is not defined on the type
	ErrOther             // anything else, such as a cancelled context
	ErrProcAborted       // a rank is lost, or the job has ended
	ErrRank              // no such rank
	ErrRMAAttach         // memory that overlaps an attachment
	ErrRMAFlavor         // the wrong kind of window for the call
	ErrRMARange          // outside the target's window, or not attached
	ErrRMAShared         // memory that cannot be shared
	ErrRMASync           // the wrong epoch for the call
	ErrRoot              // no such root
	ErrSize              // a negative or overflowing size
	ErrTruncate          // more data than its destination holds
	ErrType              // a datatype that is invalid, or does not match
	ErrWin               // a window that is freed
)

var classNames = [...]string{
	Success: "MPI_SUCCESS", ErrArg: "MPI_ERR_ARG", ErrAssert: "MPI_ERR_ASSERT", ErrBase: "MPI_ERR_BASE",
	ErrBuffer: "MPI_ERR_BUFFER", ErrComm: "MPI_ERR_COMM", ErrCount: "MPI_ERR_COUNT", ErrDisp: "MPI_ERR_DISP",
	ErrGroup: "MPI_ERR_GROUP", ErrInfoValue: "MPI_ERR_INFO_VALUE", ErrLockType: "MPI_ERR_LOCKTYPE",
	ErrNoMem: "MPI_ERR_NO_MEM", ErrNotSame: "MPI_ERR_NOT_SAME", ErrOp: "MPI_ERR_OP", ErrOther: "MPI_ERR_OTHER",
	ErrProcAborted: "MPI_ERR_PROC_ABORTED", ErrRank: "MPI_ERR_RANK", ErrRMAAttach: "MPI_ERR_RMA_ATTACH",
	ErrRMAFlavor: "MPI_ERR_RMA_FLAVOR", ErrRMARange: "MPI_ERR_RMA_RANGE", ErrRMAShared: "MPI_ERR_RMA_SHARED",
	ErrRMASync: "MPI_ERR_RMA_SYNC", ErrRoot: "MPI_ERR_ROOT", ErrSize: "MPI_ERR_SIZE",
	ErrTruncate: "MPI_ERR_TRUNCATE", ErrType: "MPI_ERR_TYPE", ErrWin: "MPI_ERR_WIN",
}

// Error returns the class's name in MPI, such as MPI_ERR_RMA_SYNC.
func (c Class) Error() string {
	if int(c) >= len(classNames) {
		return "Class(" + strconv.Itoa(int(c)) + ")"
	}
	return classNames[c]
}

// causes gives the classes of what the layers below return.
var causes = []struct {
	cause error
	class Class
}{
	{engine.ErrPeerLost, ErrProcAborted}, {engine.ErrAborted, ErrProcAborted}, {engine.ErrClosed, ErrComm},
	{engine.ErrRange, ErrRMARange}, {engine.ErrNoMemory, ErrNoMem}, {engine.ErrAlign, ErrArg},
	{coll.ErrMismatch, ErrNotSame}, {coll.ErrArgument, ErrArg},
	{apply.ErrPointers, ErrType}, {datatype.ErrType, ErrType}, {datatype.ErrTooManyRuns, ErrType},
	{datatype.ErrCount, ErrCount}, {datatype.ErrOverflow, ErrCount}, {datatype.ErrArgument, ErrArg},
}

// ClassOf returns MPI's class for an error: Success for nil, and ErrOther if it has none.
func ClassOf(err error) Class {
	if err == nil {
		return Success
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	if class, ok := errors.AsType[Class](err); ok {
		return class
	}
	for _, c := range causes {
		if errors.Is(err, c.cause) {
			return c.class
		}
	}
	if coded, ok := errors.AsType[coll.Coded](err); ok && coded.Code() != 0 {
		return Class(coded.Code())
	}
	return ErrOther
}
