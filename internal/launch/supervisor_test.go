package launch

import (
	"encoding/json"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
)

// actor is a site of one rank that is a goroutine, so that the supervisor's delays can pass on synctest's clock.
type actor struct {
	*pmi.ExtendedClient
	rank    int
	inbox   *pmi.SendQueue
	failed  chan struct{}
	signals chan syscall.Signal
}

func (a *actor) JobFailed(int, error) { close(a.failed) }

// Report is that of a rank in a barrier, which the news of a failure ends.
func (a *actor) Report() []byte {
	select {
	case <-a.failed:
		return nil
	default:
		report, _ := json.Marshal(status.Report{Waits: []status.Wait{{Call: "Barrier"}}})
		return report
	}
}

func (a *actor) Send(_ int, line []byte)          { a.inbox.Put(line) }
func (a *actor) Signal(_ int, sig syscall.Signal) { a.signals <- sig }

// perform runs a job of two ranks on a site each. A script returns how its rank ends.
func perform(t *testing.T, plan Plan, script func(*actor) syscall.WaitStatus) *Failure {
	start := func(spec node.Spec, ports Ports) Node {
		ours, theirs := net.Pipe()
		a := &actor{pmi.NewExtendedClient(theirs, 2), spec.Ranks[0].Rank, pmi.NewSendQueue(ours), make(chan struct{}), make(chan syscall.Signal, 8)}
		exit := make(chan syscall.WaitStatus, 1)
		go func() {
			defer theirs.Close()
			assert.NoError(t, a.Join(pmi.Policy{}, a))
			exit <- script(a)
		}()
		go func() {
			lines := pmi.NewLineReader(ours, pmi.MaxRequest)
			line, err := lines.Next()
			for ; err == nil; line, err = lines.Next() {
				ports.Event(node.Event{Kind: node.Said, Rank: a.rank, Data: line})
			}
			assert.ErrorIs(t, err, io.EOF)
			ports.Event(node.Event{Kind: node.Exited, Rank: a.rank, Wait: <-exit})
			ports.Event(node.Event{Kind: node.Done, Rank: node.NoRank})
		}()
		return a
	}
	plan.Size = 2
	for rank := range plan.Size {
		plan.Sites = append(plan.Sites, Site{Spec: node.Spec{Ranks: []node.Rank{{Rank: rank}}}, Start: start})
	}
	return Run(t.Context(), plan)
}

func exitedWith(code int) syscall.WaitStatus         { return syscall.WaitStatus(code << 8) }
func killedBy(sig syscall.Signal) syscall.WaitStatus { return syscall.WaitStatus(sig) }

func TestATimeoutAsksTheRanksBeforeItEndsTheirWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := perform(t, Plan{Timeout: time.Minute}, func(a *actor) syscall.WaitStatus {
			<-a.failed
			return exitedWith(1)
		})
		require.Equal(t, timeoutStatus, f.Status)
		require.Contains(t, f.String(), "the job timed out after 1m0s\nranks 0-1 in Barrier")
	})
}

func TestAnAccusedRanksDeathIsBlamedUnlessTheLauncherCausedIt(t *testing.T) {
	for want, lingers := range map[string]time.Duration{
		"rank 1 was killed by SIGKILL":                   termDelay - time.Millisecond,
		"rank 1 was lost, says rank 0: connection reset": killDelay + time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := perform(t, Plan{}, func(a *actor) syscall.WaitStatus {
				if a.rank == 0 {
					assert.NoError(t, a.Lost(1, "connection reset"))
					return exitedWith(9)
				}
				<-a.failed
				time.Sleep(lingers)
				return killedBy(syscall.SIGKILL)
			})
			require.Equal(t, want, f.String())
		})
	}
}

func TestSurvivorsHearOfAFailureAndHaveTimeForTheirTraces(t *testing.T) {
	for traced, want := range map[bool]time.Duration{false: 350 * time.Millisecond, true: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			perform(t, Plan{Traced: traced}, func(a *actor) syscall.WaitStatus {
				if a.rank == 0 {
					return exitedWith(3)
				}
				<-a.failed
				heard := time.Now()
				assert.Equal(t, syscall.SIGTERM, <-a.signals)
				assert.Equal(t, want, time.Since(heard))
				assert.Equal(t, syscall.SIGKILL, <-a.signals)
				assert.Equal(t, want+150*time.Millisecond, time.Since(heard))
				return killedBy(syscall.SIGKILL)
			})
		})
	}
}

// A job of real processes would end the same way after interruptDelay, even if the second request were ignored.
func TestASecondRequestToStopKillsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &actor{signals: make(chan syscall.Signal, 8)}
		s := &supervisor{running: t.Context(), sites: []*site{{node: a}}, server: pmi.NewServer(pmi.Job{})}
		s.signal(syscall.SIGINT)
		s.signal(syscall.SIGINT)
		close(a.signals)
		var got []syscall.Signal
		for sig := range a.signals {
			got = append(got, sig)
		}
		require.Equal(t, []syscall.Signal{syscall.SIGINT, syscall.SIGCONT, syscall.SIGKILL}, got)
	})
}

func TestCtrlCIsTheDebuggersOnlyUntilItExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at := &site{node: &actor{signals: make(chan syscall.Signal, 8)}}
		s := &supervisor{plan: Plan{Debugged: true}, running: t.Context(), sites: []*site{at}, ranks: []rank{{site: at}, {site: at}}}
		s.signal(syscall.SIGINT)
		require.Zero(t, s.ending.interrupted)
		s.ranks[0].exited = true
		s.signal(syscall.SIGINT)
		require.Equal(t, syscall.SIGINT, s.ending.interrupted)
	})
}
