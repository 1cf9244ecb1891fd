// Package hostmpi tells whether the process also holds an MPI library, with which it must share its launcher.
// It uses only MPI_Initialized and MPI_Finalized, which are the same in every MPI's ABI and may be called at any time.
package hostmpi

import (
	"runtime/debug"
	"slices"
	"sync"
)

// State is how far the process's MPI has come.
type State int

// The states, in the order of shim.h's.
const (
	Absent State = iota
	Loaded
	Initialized
	Finalized
)

// ExitHandlersRun reports whether the process ends through C's exit, which one whose main is in Go does not.
// MPICH, from version 4.1 on, takes leave of its launcher only in an exit handler.
var ExitHandlersRun = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && (s.Value == "c-shared" || s.Value == "c-archive")
	})
})
