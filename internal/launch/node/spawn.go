package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/pmi"
)

const (
	// controlFD is where a rank finds its socket.
	controlFD = 3
	// maxSpawners bounds the threads that start ranks side by side.
	maxSpawners = 8
)

// spawner starts the ranks of a node.
type spawner struct {
	*Node
	paths    []string   // of each program
	environs [][]string // of each program
	cpus     []unix.CPUSet
	null     int
	next     atomic.Int64 // index of the next rank to start
	failed   atomic.Bool
}

// startAll returns when every rank has started, or one has failed to. Its threads live until over is closed.
func (n *Node) startAll(over <-chan struct{}) {
	s := &spawner{Node: n}
	if rank, err := s.prepare(); err != nil {
		n.broken(rank, startStatus(err), err)
		return
	}
	defer unix.Close(s.null)

	var started sync.WaitGroup
	spawners := max(1, min(len(n.spec.Ranks)-1, runtime.NumCPU(), maxSpawners))
	started.Go(func() { growDescriptorTable(len(n.spec.Ranks), spawners) })
	var thread func(first bool)
	thread = func(first bool) {
		// The parent-death signal fires when the thread that forked ends, so no other goroutine may get to end this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if first && s.startNext() { // the others join its process group
			for range spawners - 1 {
				started.Add(1)
				go thread(false)
			}
		}
		for s.startNext() {
		}
		started.Done()
		<-over
	}
	started.Add(1)
	go thread(true)
	started.Wait()
}

// prepare does what all ranks share. With an error it returns the rank at fault, if one is.
func (s *spawner) prepare() (rank int, err error) {
	if err := checkDescriptors(len(s.spec.Ranks)); err != nil {
		return NoRank, err
	}
	allowed, err := allowedCPUs()
	if err == nil {
		s.cpus, err = s.spec.Affinity.assign(s.spec.LocalSize, allowed, thisHost)
	}
	if err != nil {
		return NoRank, err
	}
	s.paths = make([]string, len(s.spec.Programs))
	s.environs = make([][]string, len(s.spec.Programs))
	for _, r := range s.spec.Ranks {
		if s.paths[r.Program] != "" {
			continue
		}
		program := s.spec.Programs[r.Program]
		if program.Dir != "" {
			if _, err := os.Stat(program.Dir + "/."); err != nil {
				return NoRank, fmt.Errorf("cannot enter the working directory %s: %s", program.Dir, errors.Unwrap(err).Error())
			}
		}
		if s.paths[r.Program], err = lookPath(program.Path); err != nil {
			return r.Rank, cannotStart(program.Path, err)
		}
		s.environs[r.Program] = s.spec.environ(os.Environ(), program)
	}
	s.null, err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return NoRank, WithLimit(err)
}

// lookPath leaves a name with a slash alone: it is relative to the ranks' directory, not to ours.
func lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	return path, nil
}

// startNext starts one rank, and reports whether to go on.
func (s *spawner) startNext() bool {
	i := int(s.next.Add(1) - 1)
	s.mu.Lock()
	ending := s.signaled != 0
	s.mu.Unlock()
	if i >= len(s.spec.Ranks) || ending || s.failed.Load() {
		return false
	}
	r := s.spec.Ranks[i]
	pid, err := s.start(i, r)
	if err != nil {
		if !s.failed.Swap(true) {
			s.broken(r.Rank, startStatus(err), cannotStart(s.argv(r)[0], err))
		}
		return false
	}
	started := Event{Kind: Started, Rank: r.Rank, Pid: pid}
	if s.cpus != nil {
		started.Data = []byte(formatCPUs(s.cpus[r.LocalRank]))
	}
	s.ports.Event(started)
	return true
}

func (s *spawner) debugged(r Rank) bool {
	return len(s.spec.Debugger) > 0 && r.Rank == s.spec.StdinRank
}

func (s *spawner) argv(r Rank) []string {
	program := s.spec.Programs[r.Program]
	if s.debugged(r) {
		return slices.Concat(s.spec.Debugger, []string{s.paths[r.Program]}, program.Args)
	}
	return append([]string{program.Path}, program.Args...)
}

func (s *spawner) start(i int, r Rank) (pid int, err error) {
	w := wiring{child: [4]int{s.null}}
	defer func() { closeAll(w.spare) }()
	if err := w.connect(r.Rank == s.spec.StdinRank, s.ports.Stdin); err != nil {
		return 0, err
	}
	var deathPipe [2]int
	if i == 0 {
		if err := w.pipe(&deathPipe); err != nil {
			return 0, err
		}
	}
	if pid, err = s.fork(r, &w); err != nil {
		return 0, err
	}
	p := &process{rank: r.Rank, pid: pid, exit: make(chan syscall.WaitStatus, 1)}
	p.control, p.outputs = w.adopt(w.control), [2]*os.File{w.adopt(w.outputs[Stdout]), w.adopt(w.outputs[Stderr])}
	p.sendQueue = pmi.NewSendQueue(p.control)
	if w.feed != 0 {
		go feed(w.adopt(w.feed), s.ports.Stdin)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.procs[r.Rank], s.running[pid] = p, p
	s.relays.Go(func() { s.relay(p) })
	for stream, pipe := range p.outputs {
		s.copies.Go(func() { copyOutput(pipe, func(data []byte) { s.ports.Output(r.Rank, Stream(stream), data) }) })
	}
	if s.signaled != 0 {
		_ = unix.Kill(pid, s.signaled)
	}
	if i == 0 {
		w.keep(deathPipe[:]...)
		return pid, s.group.arm(pid, deathPipe)
	}
	return pid, nil
}

// fork runs on a locked thread, whose affinity the rank inherits.
func (s *spawner) fork(r Rank, w *wiring) (pid int, err error) {
	path := s.paths[r.Program]
	if s.debugged(r) {
		if path, err = lookPath(s.spec.Debugger[0]); err != nil {
			return 0, err
		}
	}
	env := slices.Concat(s.environs[r.Program], r.environ(w.inode))
	cpus := 0
	if s.cpus != nil {
		restore, err := bindThread(&s.cpus[r.LocalRank])
		if err != nil {
			return 0, err
		}
		defer restore()
		cpus = s.cpus[r.LocalRank].Count()
	}
	attr := &syscall.ProcAttr{
		Dir: s.spec.Programs[r.Program].Dir,
		Env: withFairShare(env, s.spec.LocalSize, cpus),
		Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: s.group.id, Pdeathsig: unix.SIGKILL},
	}
	for _, fd := range w.child {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	return syscall.ForkExec(path, s.argv(r), attr)
}

func cannotStart(path string, err error) error {
	return fmt.Errorf("cannot start %s: %w", path, WithLimit(err))
}

// WithLimit adds, to an error in starting a process, the limit that was reached, if one was.
func WithLimit(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w (raise ulimit -n)", err)
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%w (too many processes: raise ulimit -u, or the cgroup's pids.max)", err)
	}
	return err
}

// startStatus is the status that a shell would give.
func startStatus(err error) int {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, exec.ErrNotFound):
		return 127
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.ENOEXEC):
		return 126
	}
	return 1
}
