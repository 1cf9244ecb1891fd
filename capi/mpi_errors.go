package main

// #include "mpi_host.h"
import "C"

import (
	"fmt"
	"strings"

	"github.com/farside/farside/osc"
)

var errorClasses = map[osc.Class]C.error_class{
	osc.ErrArg: C.CLASS_ARG, osc.ErrAssert: C.CLASS_ASSERT, osc.ErrBase: C.CLASS_BASE, osc.ErrBuffer: C.CLASS_BUFFER,
	osc.ErrComm: C.CLASS_COMM, osc.ErrCount: C.CLASS_COUNT, osc.ErrDisp: C.CLASS_DISP, osc.ErrGroup: C.CLASS_GROUP,
	osc.ErrInfoValue: C.CLASS_INFO_VALUE, osc.ErrLockType: C.CLASS_LOCKTYPE, osc.ErrNoMem: C.CLASS_NO_MEM,
	osc.ErrNotSame: C.CLASS_NOT_SAME, osc.ErrOp: C.CLASS_OP, osc.ErrProcAborted: C.CLASS_PROC_ABORTED,
	osc.ErrRank: C.CLASS_RANK, osc.ErrRMAAttach: C.CLASS_RMA_ATTACH, osc.ErrRMAFlavor: C.CLASS_RMA_FLAVOR,
	osc.ErrRMARange: C.CLASS_RMA_RANGE, osc.ErrRMAShared: C.CLASS_RMA_SHARED, osc.ErrRMASync: C.CLASS_RMA_SYNC,
	osc.ErrRoot: C.CLASS_ROOT, osc.ErrSize: C.CLASS_SIZE, osc.ErrTruncate: C.CLASS_TRUNCATE, osc.ErrType: C.CLASS_TYPE,
	osc.ErrWin: C.CLASS_WIN,
}

var errFreedWindow = fmt.Errorf("the window is freed (%w)", osc.ErrWin)

// toClass is what a call from the MPI layer returns.
func toClass(err error) C.error_class {
	if err == nil {
		return C.CLASS_NONE
	}
	return explainToHost(err)
}

func explainToHost(err error) C.error_class {
	cause := C.CString(strings.TrimPrefix(err.Error(), "osc: "))
	defer free(cause)
	C.farside_mpi_set_cause(cause)
	if class, ok := errorClasses[osc.ClassOf(err)]; ok {
		return class
	}
	return C.CLASS_OTHER
}
