package main

// #include "shared.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync/atomic"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// A call is a visit from C. Each begins with: defer enter(routine).leave().
type call struct{ routine C.routine_name }

// enter turns a fault on one of the program's pointers into a panic, which leave can report.
func enter(routine C.routine_name) call {
	debug.SetPanicOnFault(true)
	nameCaller(routine)
	return call{routine}
}

// leave ends the job if the call has panicked.
func (c call) leave() {
	if recovered := recover(); recovered != nil {
		exit(C.GoString(c.routine), causeOf(recovered))
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// causeOf leaves out what would mean nothing to a C programmer.
func causeOf(recovered any) error {
	switch v := recovered.(type) {
	case *shmem.Error:
		return v.Err
	case interface {
		runtime.Error
		Addr() uintptr
	}:
		return fmt.Errorf("cannot access the memory at %#x", v.Addr())
	case error:
		return v
	default:
		return fmt.Errorf("%v", v)
	}
}

//export farside_go_fail
func farside_go_fail(routine C.routine_name, message *C.char) {
	exit(C.GoString(routine), errors.New(C.GoString(message)))
}

// exiting is set once this PE has called shmem_global_exit.
var exiting atomic.Bool

//export farside_go_global_exit
func farside_go_global_exit(status C.int) {
	exiting.Store(true)
	C.farside_flush_streams()
	if j := current.Load(); j != nil && j.world != nil {
		defer func() { _ = recover() }() // GlobalExit always panics, and C does the exiting
		j.world.GlobalExit(int(status))
	}
}

// exit ends this PE. If the job has not failed yet, err in the routine is why it does.
func exit(routine string, err error) {
	C.farside_claim_exit()
	j := current.Load()
	status := 1
	if j != nil && j.failure() != nil {
		status = j.follow()
	} else {
		report(j, fmt.Errorf("%s on PE %s: %w", routine, myPE(j), err))
	}
	C.farside_flush_streams()
	os.Exit(status)
}

// failure returns why the job has failed, or nil.
func (j *job) failure() error {
	if err := j.pool.Err(); !errors.Is(err, engine.ErrClosed) {
		return err
	}
	return nil
}

func myPE(j *job) string {
	switch {
	case j != nil:
		return strconv.Itoa(j.pool.Rank())
	case table.my_pe >= 0:
		return strconv.Itoa(int(table.my_pe))
	default:
		return cmp.Or(C.GoString(C.farside_launched_as()), "0")
	}
}

// launcherSpeaks reports whether farside run started this PE. It names a lost PE itself.
func launcherSpeaks() bool { return os.Getenv("FARSIDE_RANK") != "" }

func report(j *job, err error) {
	open := j != nil && j.pool.Err() == nil
	if !open || !j.pool.NamesAborts() {
		fmt.Fprintln(os.Stderr, "farside:", err)
	}
	if open {
		j.pool.Abort(1, err)
	}
}

// follow returns the exit status for a failure that did not begin in one of this PE's calls.
func (j *job) follow() (status int) {
	err, status, speaks := j.failure(), 1, true
	if abort, ok := errors.AsType[*engine.AbortError](err); ok {
		status, speaks = abort.Status, abort.Rank == j.pool.Rank() && !exiting.Load() && !j.pool.NamesAborts()
	} else if ended, ok := errors.AsType[*bootstrap.EndedError](err); ok {
		status, speaks = ended.Status, false
	}
	if speaks && !launcherSpeaks() {
		fmt.Fprintf(os.Stderr, "farside: PE %d: %v\n", j.pool.Rank(), err)
	}
	return status
}
