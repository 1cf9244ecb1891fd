// Package status says what the ranks of a job are waiting for. Each rank describes itself in a [Report],
// and [Explain] folds the reports into a few lines.
package status

import "time"

// Report is one rank's account of itself.
type Report struct {
	Rank  int
	Host  string
	PID   int
	Waits []Wait
	// Polls is what the rank did again and again while it was sampled.
	Polls []Poll
	// Holds names the locks that this rank holds.
	Holds []string
	// Collectives counts, for each group, the collectives that this rank has entered on it.
	Collectives map[uint64]uint64
}

// Wait is one blocked call.
type Wait struct {
	Call   string // "Barrier"
	Where  string // "main.go:41"
	Detail string // "for Post on window 2"
	// Ranks are the ranks awaited or, for a collective, its members.
	Ranks []int
	// A Group other than zero marks a collective. The members whose Collectives[Group] is below Seq are missing.
	Group, Seq uint64
	// Lock names the lock awaited, if any. Its holders are the ranks whose Holds has it.
	Lock   string
	Waited time.Duration
}

// Poll is one call that a rank repeats on the same memory.
type Poll struct {
	Call   string // "AtomicFetch"
	Where  string // "main.go:41"
	Detail string // the memory, as in "heap+0x40"
	Rank   int    // whose memory it is
	Count  int    // of calls in the sample
}

// Absence says why a rank gave no report. It completes a sentence that starts with the rank.
type Absence uint8

// The reasons for a missing report.
const (
	Silent    Absence = iota // asked, but did not answer in time
	Stopped                  // by a signal
	Exited                   // no longer runs
	Unjoined                 // has not started the library
	Closed                   // has closed the library
	Foreign                  // runs another library, such as MPICH
	Elsewhere                // on another host, or not in the library: its launcher does not say
)

// Snapshot is what is known of a job at one moment.
type Snapshot struct {
	Size    int
	Reports []Report
	// Absent gives the reason for ranks without a report. The default is Silent.
	Absent map[int]Absence
}

// StartUp is the wait of a rank in its launcher's allgather.
func StartUp(missing []int) Wait { return Wait{Call: "start-up", Ranks: missing} }
