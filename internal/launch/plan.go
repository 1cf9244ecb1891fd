// Package launch supervises a job. It serves PMI to the ranks of every host, decides when the job has failed
// and who is to blame, and ends it.
package launch

import (
	"io"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/launch/output"
	"github.com/farside/farside/internal/pmi"
)

// Plan is a job with every choice made.
type Plan struct {
	Size   int
	Sites  []Site
	Stdin  io.Reader
	Output output.Options
	// Policy holds for a rank until it joins and states its own.
	Policy  pmi.Policy
	Timeout time.Duration
	// Foreground takes over the process's signals, and answers farside status.
	Foreground bool
	// StdinRank reads Stdin. Debugged says that it runs under a debugger, which then gets Ctrl-C to itself.
	StdinRank int
	Debugged  bool
	// Traced says that the ranks have a trace or statistics to save when the job is ended.
	Traced bool
	// ReportRanks prints each rank's host, process id and CPUs once all have started.
	ReportRanks bool
}

// Site is one host of a job.
type Site struct {
	Host string // empty if the user named none
	Spec node.Spec
	// Start sets the ranks going without blocking.
	Start func(node.Spec, Ports) Node
}

// Ports connect a host to the supervisor.
type Ports struct {
	node.Ports
	// Skew says how far this host's clock is ahead of the site's. It is called before the events that it applies to.
	Skew func(time.Duration)
}

// Node is the running ranks of a site, near or far. Its methods do not block, and take pmi.Everyone for a rank.
type Node interface {
	Send(rank int, line []byte)
	Signal(rank int, sig syscall.Signal)
}

// Flusher is a Node that queues what it is told. Flush waits until that has left this process.
type Flusher interface{ Flush() }

// StartHere runs a site's ranks as children of this process.
func StartHere(spec node.Spec, ports Ports) Node { return node.Start(spec, ports.Ports) }
