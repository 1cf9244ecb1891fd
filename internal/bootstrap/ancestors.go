package bootstrap

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// process is this one or an ancestor, with the environment that it was started with.
type process struct {
	pid int
	env environment
}

// ancestors lists this process's parent, the parent's parent and so on, up to the first whose environment cannot be read.
// That is usually the daemon of another user which started the job's first process on this host.
func ancestors() []process {
	var found []process
	for pid := os.Getppid(); pid > 0 && !slices.ContainsFunc(found, func(p process) bool { return p.pid == pid }); pid = parentOf(pid) {
		environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if err != nil {
			break
		}
		found = append(found, process{pid, environmentOf(strings.Split(string(environ), "\x00"))})
	}
	return found
}

// parentOf returns 0 if there is none, or it cannot be told.
func parentOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("\nPPid:\t"))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	parent, _ := strconv.Atoi(string(number))
	return parent
}

func environmentOf(entries []string) environment {
	values := make(map[string]string, len(entries))
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}
