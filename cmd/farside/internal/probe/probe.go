// Package probe watches a running rank through eBPF. It puts uprobes on the marker functions of
// package trace, and counts their arguments into histograms inside the kernel.
// Only the farside command may import it, so that users' programs do not link eBPF.
package probe

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// ErrPrivilege means that the kernel does not let this process trace another.
var ErrPrivilege = errors.New("eBPF uprobes need root, or CAP_SYS_ADMIN and CAP_SYS_PTRACE: try sudo")

// A Probe is attached to one process, and counts the calls of all its threads.
// The kernel removes the uprobes when it is closed, or when this process ends in any way.
type Probe struct {
	counts *ebpf.Map
	exited chan struct{}
	owned  []io.Closer // in the order they were made
}

// Attach starts watching process pid.
func Attach(pid int) (*Probe, error) {
	p := &Probe{exited: make(chan struct{})}
	err := p.attach(pid)
	if err == nil {
		return p, nil
	}
	_ = p.Close()
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w (%w)", ErrPrivilege, err)
	}
	return nil, fmt.Errorf("trace process %d: %w", pid, err)
}

func (p *Probe) attach(pid int) error {
	if err := p.watchExit(pid); err != nil {
		return err
	}
	path, offsets, err := findMarkers(pid)
	if err != nil {
		return err
	}
	file, err := link.OpenExecutable(path)
	if err != nil {
		return err
	}
	if p.counts, err = newCounts(); err != nil {
		return fmt.Errorf("create an eBPF map: %w", bareErrno(err))
	}
	p.owned = append(p.owned, p.counts)
	for _, m := range markers {
		offset, linked := offsets[m.function]
		if !linked {
			continue // the linker drops what a program can never call
		}
		program, err := m.load(p.counts)
		if err != nil {
			return fmt.Errorf("load the eBPF program for %s: %w", m.function, bareErrno(err))
		}
		p.owned = append(p.owned, program)
		uprobe, err := file.Uprobe(m.function, program, &link.UprobeOptions{Address: offset, PID: pid})
		if err != nil {
			return fmt.Errorf("attach a uprobe to %s: %w", m.function, err)
		}
		p.owned = append(p.owned, uprobe)
	}
	return nil
}

// bareErrno drops the library's advice on EPERM, which is meant for programmers.
func bareErrno(err error) error {
	if errors.Is(err, unix.EPERM) {
		return unix.EPERM
	}
	return err
}

func (p *Probe) watchExit(pid int) error {
	if pid <= 0 || pid > math.MaxInt32 {
		return unix.ESRCH
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return err
	} else if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	_ = unix.SetNonblock(fd, true) // so that Go's poller takes it
	file := os.NewFile(uintptr(fd), "pidfd")
	p.owned = append(p.owned, file)
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		if conn.Read(readable) == nil { // an error means that Close came first
			close(p.exited)
		}
	}()
	return nil
}

func readable(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Exited is closed when the process has ended. What was counted can still be read.
func (p *Probe) Exited() <-chan struct{} { return p.exited }

// Read returns all that has been counted since Attach.
func (p *Probe) Read() (*Snapshot, error) {
	var s Snapshot
	for series := range s {
		for i := range s[series] {
			if err := p.counts.Lookup(uint32(series*buckets+i), &s[series][i]); err != nil {
				return nil, fmt.Errorf("read the eBPF map: %w", err)
			}
		}
	}
	return &s, nil
}

// Close detaches from the process, which goes on running.
func (p *Probe) Close() (err error) {
	for _, c := range slices.Backward(p.owned) {
		err = errors.Join(err, c.Close())
	}
	p.owned = nil
	return err
}
