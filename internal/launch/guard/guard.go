// Package guard ends the daemons of a job whose launcher has been killed.
//
// The kernel ends the ranks' process group by itself. A descendant that has left the group is known only by a mark
// in the environment that it inherited, and it takes a process that outlives the launcher to look for that.
package guard

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Command is the farside subcommand that calls [Run].
const Command = "guard"

// delay keeps the cost of another process away from a job's start, and from short jobs altogether.
const delay = 500 * time.Millisecond

// Start arranges for a guard, which is this executable again. The ranks must have mark in their environment.
// The caller stops the guard when the job is over. A guard that cannot start is no reason to fail a job.
func Start() (mark string, stop func()) {
	mark = "FARSIDE_JOB_" + rand.Text() + "=1" // the name differs, so a job inside a rank keeps both marks
	started := make(chan func(), 1)
	timer := time.AfterFunc(delay, func() { started <- spawn(mark) })
	return mark, func() {
		if !timer.Stop() {
			(<-started)()
		}
	}
}

func spawn(mark string) (stop func()) {
	cmd := exec.Command("/proc/self/exe", Command, mark)
	cmd.Args[0], cmd.Dir, cmd.Env = os.Args[0], "/", []string{} // without the mark of any job around this one
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}        // out of reach of what kills the launcher's group
	if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
		return func() {}
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// Run is the guard. It waits for the launcher's end of the pipe to close, and then kills whatever has the mark.
func Run(pipe io.Reader, mark string) {
	_, _ = io.Copy(io.Discard, pipe)
	// What a rank has handed to a scheduler, with its environment, is in another cgroup and is no part of the job.
	cgroup, _ := os.ReadFile("/proc/self/cgroup")
	entry := []byte("\x00" + mark + "\x00")
	belongs := func(dir string) bool {
		env, _ := os.ReadFile(dir + "/environ")
		if !bytes.Contains(append([]byte{0}, env...), entry) {
			return false
		}
		theirs, _ := os.ReadFile(dir + "/cgroup")
		return bytes.Equal(theirs, cgroup)
	}
	// A process may fork before it is killed, and shows no environment while in exec, so one clean look is not enough.
	killed := make(map[int]bool)
	for clean := 0; clean < 2; time.Sleep(10 * time.Millisecond) {
		clean++
		dirs, _ := filepath.Glob("/proc/[0-9]*")
		for _, dir := range dirs {
			if pid, _ := strconv.Atoi(filepath.Base(dir)); !killed[pid] && belongs(dir) {
				killed[pid], clean = true, 0
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}
