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
	switch {
	case f.Rank == node.NoRank:
		return f.Cause
	case f.Host == "":
		return fmt.Sprintf("rank %d %s", f.Rank, f.Cause)
	}
	return fmt.Sprintf("rank %d on %s %s", f.Rank, f.Host, f.Cause)
}

// exitFailure judges how a process ended. It returns nil if that is no failure.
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
	// accusations holds, for each witness, the failure that it saw in another rank. A witness's own end is an echo.
	accusations map[int]*Failure
}

func (fs *failures) accuse(witness int, f *Failure) {
	if fs.accusations == nil {
		fs.accusations = make(map[int]*Failure)
	}
	fs.accusations[witness] = f
}

// blame returns the first failure that was not an echo of another, or nil if nothing failed.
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
	// A death is seen by its witnesses before the launcher can reap it, and the death is the better account.
	if i := slices.IndexFunc(fs.faults, func(f *Failure) bool { return f.Rank == root.Rank && fs.accusations[f.Rank] == nil }); i >= 0 {
		own := *fs.faults[i]
		if root.at.Before(own.at) {
			own.at = root.at
		}
		root = &own
	}
	if first != nil && (first.Rank == node.NoRank || first.at.Before(root.at)) {
		return first
	}
	return root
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
