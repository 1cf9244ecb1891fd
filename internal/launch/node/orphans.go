package node

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AdoptOrphans makes this process the parent of any descendant that loses its own, so that even those that left
// the ranks' process group can be found. The result kills every child that this process did not have before.
// It is for a process that does nothing but run one job.
func AdoptOrphans() (sweep func()) {
	before := children()
	if unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil {
		return func() {}
	}
	return func() {
		spared := before
		for {
			orphans := slices.DeleteFunc(children(), func(pid int) bool { return slices.Contains(spared, pid) })
			if len(orphans) == 0 {
				break
			}
			for _, pid := range orphans {
				if unix.Kill(pid, unix.SIGKILL) != nil { // it has become another user
					spared = append(spared, pid)
					continue
				}
				_, _ = unix.Wait4(pid, nil, 0, nil) // its own children are now ours
			}
		}
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
	}
}

// children lists the children of this process. Having none, the usual case, costs one system call.
func children() []int {
	var info unix.Siginfo
	if errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD) {
		return nil
	}
	// Not every kernel has /proc/self/task/*/children.
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	self := strconv.Itoa(os.Getpid())
	var pids []int
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
		if fields := strings.Fields(afterName); len(fields) > 1 && fields[1] == self {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}
