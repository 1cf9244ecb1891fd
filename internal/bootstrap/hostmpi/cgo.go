package hostmpi

/*
#cgo LDFLAGS: -ldl
#include "shim.h"
*/
import "C"

// Current returns the state of the process's MPI, however that was linked or loaded.
func Current() State { return State(C.fs_hostmpi_state()) }

// FinalizeAtExit has C's exit send PMI-1's finalize on the socket fd, after every exit handler, in case MPI has not.
// It is not sent while MPI is Initialized, so that the launcher still sees a rank that ends too early.
// A negative fd cancels it.
func FinalizeAtExit(fd int) { C.fs_hostmpi_finalize_at_exit(C.int(fd)) }
