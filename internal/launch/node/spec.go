// Package node runs the ranks that a job has on one host. It starts them, relays what they say and print,
// and makes sure that none outlives it. What any of that means for the job is decided elsewhere.
package node

import (
	"io"
	"syscall"
)

// Spec describes one host's share of a job.
type Spec struct {
	Size     int // of the whole job
	Ranks    []Rank
	Programs []Program
	Env      []string // added to this process's environment
	Affinity Affinity
	// LocalSize counts the ranks on this machine, which may have several names and so several specs.
	LocalSize int
	// StdinRank reads standard input. Debugger, if set, is put before its command line.
	StdinRank int
	Debugger  []string
	// ReapAll says that nothing else in this process waits for children, so adopted orphans need not pile up.
	ReapAll bool
}

// Rank is one process to start.
type Rank struct{ Rank, LocalRank, Program int }

// Program is an executable, as exec.Command takes it, and what its ranks add to the environment.
type Program struct {
	Path string
	Args []string
	Env  []string
	Dir  string
}

// Kind tells events apart.
type Kind uint8

// The kinds of event. All that a rank Said comes before its Exited, and Done comes last.
const (
	Said      Kind = iota + 1 // Data is a PMI line
	Stopped                   // by a signal
	Continued                 // after Stopped
	Exited                    // Wait says how
	Broken                    // Data says what went wrong, and Status is the job's; Rank may be NoRank
	Started                   // Pid is the rank's, and Data lists its CPUs if it is bound
	Done                      // every rank has ended, and all output has been delivered
)

// NoRank marks an event that concerns the host.
const NoRank = -1

// Event is something that happened on the host.
type Event struct {
	Kind   Kind
	Rank   int
	Data   []byte
	Wait   syscall.WaitStatus
	Status int
	Pid    int
}

// Stream is one of a rank's two outputs.
type Stream uint8

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

// Ports connect a node to whoever runs the job. The functions are called from many goroutines.
type Ports struct {
	// Stdin is for the spec's StdinRank, and may be nil.
	Stdin io.Reader
	Event func(Event)
	// Output takes bytes that are valid during the call, and then nil when the stream ends. It may block to push back.
	Output func(rank int, s Stream, data []byte)
}
