// Package procs stops a test's own processes.
package procs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// Stop returns once a process cannot execute another instruction. The job's deadline bounds it.
func Stop(t testing.TB, pid int) {
	t.Helper()
	for !Stopped(pid) {
		if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
			t.Fatalf("stopping process %d: %v", pid, err)
		}
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); bytes.Contains(status, []byte("Z (zombie)")) {
			t.Fatalf("process %d has exited, and cannot be stopped", pid)
		}
		time.Sleep(time.Millisecond)
	}
}

// Stopped reports whether every thread of a process is stopped.
func Stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, thread := range threads {
		if status, _ := os.ReadFile(thread); !bytes.Contains(status, []byte("T (stopped)")) {
			return false
		}
	}
	return len(threads) > 0
}
