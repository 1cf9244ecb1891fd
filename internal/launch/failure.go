package launch

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/launch/node"
)

// Failure is why a job ended early.
type Failure struct {
	Rank   int // or node.NoRank
	Host   string
	Status int
	Signal syscall.Signal // that killed the rank, or 0
	// Cause completes a sentence about the rank, if there is one.
	Cause string
	Err   error // what errors.Is should find, or nil

	at time.Time
}

func (f *Failure) String() string {
	if f.Rank == node.NoRank {
		return f.Cause
	}
	return describeRank(f.Rank, f.Host) + " " + f.Cause
}

func describeRank(rank int, host string) string {
	if host == "" {
		return fmt.Sprint("rank ", rank)
	}
	return fmt.Sprintf("rank %d on %s", rank, host)
}

// exitFailure classifies how a process ended. It returns nil if that is no failure.
func exitFailure(rank int, ws syscall.WaitStatus, joined bool) *Failure {
	switch {
	case ws.Signaled():
		sig := ws.Signal()
		return &Failure{Rank: rank, Status: signalStatus(sig), Signal: sig, Cause: "was killed by " + signalName(sig)}
	case ws.ExitStatus() != 0:
		return &Failure{Rank: rank, Status: ws.ExitStatus(), Cause: fmt.Sprintf("exited with status %d", ws.ExitStatus())}
	case joined:
		return &Failure{Rank: rank, Status: 1, Cause: "exited with status 0 without closing the library"}
	}
	return nil
}

func signalStatus(sig syscall.Signal) int { return 128 + int(sig) }

func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return fmt.Sprint("signal ", int(sig))
}

// failures collects what went wrong in a job. One failure sets off others, and news of them comes in any order,
// so the blame is settled only when asked for.
type failures struct {
	faults []*Failure
	// accusations holds, for each witness, the failure that it saw in another rank. A witness's own end is a consequence.
	accusations map[int]*Failure
}

func (fs *failures) accuse(witness int, f *Failure) {
	if fs.accusations == nil {
		fs.accusations = make(map[int]*Failure)
	}
	fs.accusations[witness] = f
}

// blame returns the first failure that was not a consequence of another, or nil if nothing failed.
func (fs *failures) blame() *Failure {
	var first *Failure
	for _, f := range fs.faults {
		if fs.accusations[f.Rank] == nil && (first == nil || f.at.Before(first.at)) {
			first = f
		}
	}
	root := fs.rootAccusation()
	if root == nil {
		return first
	}
	if i := slices.IndexFunc(fs.faults, func(f *Failure) bool { return f.Rank == root.Rank }); i >= 0 {
		switch own := fs.faults[i]; {
		case fs.accusations[root.Rank] != nil:
		case root.at.Before(own.at):
			root = combine(own, root)
		default:
			root = own
		}
	}
	// A lost host explains the loss of its ranks, whichever was noticed first.
	if first != nil && (first.at.Before(root.at) || first.Rank == node.NoRank && first.Host != "" && first.Host == root.Host) {
		return first
	}
	return root
}

// combine describes a rank that was accused, and then seen to end. Witnesses notice a death before the launcher can
// reap it, so the end may be the cause. But a rank that was only cut off also ends, once it hears that the job has
// failed, and then the accusation is the cause. The launcher cannot tell which, so it gives both, unless the rank died
// of a signal that no program raises in answer to an error.
func combine(end, accusation *Failure) *Failure {
	both := *end
	both.at = accusation.at
	if end.Signal == 0 || end.Signal == syscall.SIGABRT {
		both.Cause += ", and " + accusation.Cause
	}
	return &both
}

// rootAccusation follows the earliest accusation to a rank that accuses nobody.
func (fs *failures) rootAccusation() *Failure {
	var earliest *Failure
	for _, f := range fs.accusations {
		if earliest == nil || f.at.Before(earliest.at) {
			earliest = f
		}
	}
	root := earliest
	for range len(fs.accusations) {
		next := fs.accusations[root.Rank]
		if next == nil {
			return root
		}
		root = next
	}
	return earliest // they accuse each other, as both sides of a cut link do
}
