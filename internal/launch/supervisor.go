package launch

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/launch/output"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/statusserver"
	"github.com/farside/farside/internal/sys"
)

// supervisor is a running job. One goroutine owns all of it, and the others post work to that one.
type supervisor struct {
	plan    Plan
	work    chan func()
	running context.Context // ends when the job is over
	server  *pmi.Server
	output  *output.Router
	sites   []*site
	ranks   []rank
	active  int // sites that are not Done
	started int // ranks

	failures failures
	ending   ending
	watched  bool // a check of the stopped ranks is due
}

type site struct {
	Site
	node Node
	skew time.Duration
}

type rank struct {
	site       *site
	pid        int    // on its host; 0 until it has started
	cpus       string // empty unless it is bound
	policy     pmi.Policy
	stopped    bool
	stoppedFor time.Duration // how long it has been stopped while the launcher ran
	exited     bool
	failed     bool // its failure has been recorded, so its death is no news
}

// Run runs the job to its end, and returns why it failed, or nil.
func Run(ctx context.Context, plan Plan) *Failure {
	s := &supervisor{plan: plan, work: make(chan func(), 256), ranks: make([]rank, plan.Size)}
	var over context.CancelFunc
	s.running, over = context.WithCancel(context.Background())
	defer over()
	var err error
	if s.output, err = output.NewRouter(plan.Size, plan.Output, s.outputFailed); err != nil {
		return &Failure{Rank: node.NoRank, Status: 1, Cause: err.Error(), Err: err}
	}
	var signals <-chan os.Signal
	if plan.Foreground {
		var restore func()
		signals, restore = takeSignals()
		defer restore()
		defer statusserver.Start(func(answer func(status.Snapshot)) { s.post(func() { s.server.Inquire(answer) }) })()
		defer statusserver.StartProcesses(func(answer func(string)) { s.post(func() { answer(strings.Join(s.processes(), "\n")) }) })()
	}
	s.start() // only now, so that no signal can miss a running rank
	defer context.AfterFunc(ctx, func() { s.post(func() { s.cancel(context.Cause(ctx)) }) })()
	if plan.Timeout > 0 {
		// The user's limit is on the wall clock, and blames nobody.
		defer time.AfterFunc(plan.Timeout, func() { s.post(s.timeOut) }).Stop()
	}

	for s.active > 0 && !s.ending.abandoned {
		select {
		case f := <-s.work:
			f()
		case sig := <-signals:
			s.signal(sig.(syscall.Signal))
		}
	}
	return s.conclude()
}

func (s *supervisor) start() {
	job := pmi.Job{
		Name:     fmt.Sprint("farside_", os.Getpid()),
		Hosts:    make([]int, s.plan.Size),
		Programs: make([]int, s.plan.Size),
		Send:     s.send,
		After:    s.after,
		Owner:    s,
	}
	for i, planned := range s.plan.Sites {
		at := &site{Site: planned}
		s.sites = append(s.sites, at)
		for _, r := range at.Spec.Ranks {
			s.ranks[r.Rank] = rank{site: at, policy: s.plan.Policy}
			job.Hosts[r.Rank], job.Programs[r.Rank] = i, r.Program
		}
		ports := Ports{Skew: func(d time.Duration) { s.post(func() { at.skew = d }) }}
		ports.Event = func(e node.Event) { s.post(func() { s.handle(at, e) }) }
		ports.Output = s.output.Write
		if s.ranks[s.plan.StdinRank].site == at {
			ports.Stdin = s.plan.Stdin
		}
		at.node = at.Start(at.Spec, ports)
	}
	s.active = len(s.sites)
	s.server = pmi.NewServer(job)
}

// conclude delivers the last output and names the failure.
func (s *supervisor) conclude() *Failure {
	if s.ending.abandoned {
		s.output.Abandon()
	} else {
		if f := s.ending.fatal; f != nil {
			s.output.Note("farside: " + f.String())
		}
		s.output.Close(s.failures.blame() != nil)
	}
	if err := s.ending.outputErr.Load(); err != nil {
		s.record(outputFailure(*err))
	}
	return s.failures.blame()
}

// post has the supervisor's goroutine call f, unless the job is over.
func (s *supervisor) post(f func()) {
	select {
	case s.work <- f:
	case <-s.running.Done():
	}
}

// after posts f once the launcher has run for d, so ranks that were suspended with it lose none of their time.
func (s *supervisor) after(d time.Duration, f func()) {
	sys.AfterRunning(s.running, d, func() { s.post(f) })
}

func (s *supervisor) send(to int, line []byte) {
	if to != pmi.Everyone {
		s.ranks[to].site.node.Send(to, line)
		return
	}
	for _, at := range s.sites {
		at.node.Send(to, line)
	}
}

func (s *supervisor) signalAll(sig syscall.Signal) {
	for _, at := range s.sites {
		at.node.Signal(pmi.Everyone, sig)
	}
}

func (s *supervisor) handle(at *site, e node.Event) {
	switch e.Kind {
	case node.Started:
		s.ranks[e.Rank].pid, s.ranks[e.Rank].cpus = e.Pid, string(e.Data)
		if s.started++; s.started == len(s.ranks) && s.plan.ReportRanks {
			s.note("farside: " + strings.Join(s.processes(), "\nfarside: "))
		}
	case node.Said:
		if err := s.server.Handle(e.Rank, e.Data); err != nil {
			s.fail(&Failure{Rank: e.Rank, Status: 1, Cause: "cannot talk to the launcher: " + err.Error()})
		}
	case node.Stopped, node.Continued:
		s.ranks[e.Rank].stopped, s.ranks[e.Rank].stoppedFor = e.Kind == node.Stopped, 0
		s.server.SetStopped(e.Rank, e.Kind == node.Stopped)
		s.watchStopped()
	case node.Exited:
		s.exited(e.Rank, e.Wait)
	case node.Broken:
		s.broken(at, e)
	case node.Done:
		s.active--
		for _, r := range at.Spec.Ranks {
			if !s.ranks[r.Rank].exited && s.ending.interrupted != 0 { // it was never started
				s.record(s.interruption())
			}
			s.gone(r.Rank, "was lost with its host")
		}
	}
}

// processes has a line for each rank, which says where a debugger finds it.
func (s *supervisor) processes() []string {
	lines := make([]string, len(s.ranks))
	for i, r := range s.ranks {
		state := fmt.Sprintf("is process %d, ", r.pid)
		switch {
		case r.pid == 0:
			state = "has no process"
		case r.cpus == "":
			state += "not bound"
		default:
			state += "bound to CPUs " + r.cpus
		}
		lines[i] = describeRank(i, r.site.Host) + " " + state
		if r.exited {
			lines[i] += ", and has exited"
		}
	}
	return lines
}

func (s *supervisor) exited(r int, ws syscall.WaitStatus) {
	f := exitFailure(r, ws, s.server.Phase(r) == pmi.Joined)
	if f == nil {
		s.gone(r, "exited")
		return
	}
	if !s.ranks[r].failed {
		s.ranks[r].failed = true
		s.lose(f)
	}
	s.gone(r, f.Cause)
}

func (s *supervisor) gone(r int, how string) {
	if !s.ranks[r].exited {
		s.ranks[r].exited, s.ranks[r].stopped = true, false
		s.server.Gone(r, how)
	}
}

// broken handles a rank that could not start, or a host that could not be reached or has been lost.
func (s *supervisor) broken(at *site, e node.Event) {
	f := &Failure{Rank: e.Rank, Host: at.Host, Status: e.Status, Cause: string(e.Data)}
	if e.Rank != node.NoRank {
		s.fail(f)
		return
	}
	var lost []int
	started := true
	for _, r := range at.Spec.Ranks {
		if !s.ranks[r.Rank].exited {
			lost, s.ranks[r.Rank].failed = append(lost, r.Rank), true
			started = started && s.server.Phase(r.Rank) != pmi.Unjoined
		}
	}
	if at.Host != "" {
		f.Cause = describeHost(at.Host, lost) + ": " + f.Cause
	}
	if started || s.ending.interrupted != 0 {
		s.lose(f)
	} else {
		s.fail(f)
	}
}
