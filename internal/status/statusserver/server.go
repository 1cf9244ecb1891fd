// Package statusserver answers farside status for a running job, and asks such a server.
//
// A job listens on an abstract Unix socket, which leaves no file behind. Such a socket has no permissions,
// so each side checks that the other belongs to the same user.
package statusserver

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/status"
)

// timeout bounds one query.
const timeout = 10 * time.Second

func userPrefix(kind string) string { return fmt.Sprintf("@farside/%s/%d/", kind, os.Geteuid()) }

func jobName(pid int) string { return userPrefix("status") + strconv.Itoa(pid) }

func address(name string) *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: name} }

// Start answers for this process until the result is called. For each client it calls inquire, which arranges
// for one call of answer. If the socket cannot be had there is no server, which is no reason to fail a job.
func Start(inquire func(answer func(status.Snapshot))) (stop func()) {
	return serve(jobName(os.Getpid()), func(answer func([]byte)) {
		inquire(func(s status.Snapshot) { go func() { answer([]byte(status.Explain(s))) }() })
	})
}

func processesName(pid int) string { return userPrefix("processes") + strconv.Itoa(pid) }

// StartProcesses is like Start, for a launcher that can say which process each rank is.
func StartProcesses(list func(answer func(text string))) (stop func()) {
	return serve(processesName(os.Getpid()), func(answer func([]byte)) {
		list(func(text string) { go answer([]byte(text)) })
	})
}

// serve calls handle for each client of this user's. Its answer may block, and ends the query.
func serve(name string, handle func(answer func([]byte))) (stop func()) {
	listener, err := net.ListenUnix("unix", address(name))
	if err != nil {
		return func() {}
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			if CheckPeer(conn) != nil || conn.SetDeadline(time.Now().Add(timeout)) != nil {
				_ = conn.Close()
				continue
			}
			handle(func(text []byte) {
				_, _ = conn.Write(text)
				_ = conn.Close()
			})
		}
	}()
	return func() { _ = listener.Close() }
}

// CheckPeer fails unless the other end of conn belongs to this user.
func CheckPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, peerErr); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("the socket belongs to user %d", peer.Uid)
	}
	return nil
}

// Jobs lists the process ids of this user's jobs on this host.
func Jobs() ([]int, error) { return numbered(userPrefix("status")) }

// numbered lists the numbers that follow prefix in the names of this host's sockets.
func numbered(prefix string) ([]int, error) {
	table, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return nil, fmt.Errorf("listing jobs: %w", err)
	}
	var numbers []int
	for line := range strings.Lines(string(table)) {
		_, name, _ := strings.Cut(line, " "+prefix)
		if n, err := strconv.Atoi(strings.TrimSpace(name)); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

var errSilent = errors.New("it does not answer, and may be stopped")

// Ask returns the explanation of the job with that process id.
func Ask(pid int) (string, error) { return ask(jobName(pid), pid, "the launcher of a job") }

// AskProcesses returns the host and the process id of each rank of that job.
func AskProcesses(pid int) (string, error) { return ask(processesName(pid), pid, "a farside run") }

func ask(name string, pid int, expected string) (string, error) {
	text, err := query(name, timeout)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return "", fmt.Errorf("process %d is not %s of yours on this host", pid, expected)
	case err != nil:
		return "", fmt.Errorf("job %d: %w", pid, err)
	}
	return string(text), nil
}

// query returns all that the socket has to say.
func query(name string, timeout time.Duration) ([]byte, error) {
	conn, err := net.DialUnix("unix", nil, address(name))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := errors.Join(CheckPeer(conn), conn.SetDeadline(time.Now().Add(timeout))); err != nil {
		return nil, err
	}
	text, err := io.ReadAll(conn)
	if err != nil || len(text) == 0 {
		return nil, errSilent
	}
	return text, nil
}
