package soak

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/rig"
)

// Keep the main thread from becoming a host's, since /proc/self names its namespaces.
func init() { runtime.LockOSThread() }

// host is a network namespace, which lives as long as the one thread that is in it.
type host struct {
	t       *testing.T
	address string
	thread  int
	calls   chan func()
}

// network is two hosts and a cable. Each host also has a container bridge, and the two bridges have the same address.
type network [2]*host

func needNetwork(t *testing.T) {
	rig.OnRequest(t, "network")
	_, err := exec.LookPath("ip")
	rig.Need(t, "network", err)
}

func newNetwork(t *testing.T) (n network) {
	for i := range n {
		h := &host{t: t, address: fmt.Sprint("10.78.0.", i+1), calls: make(chan func())}
		made := make(chan error)
		go func() {
			runtime.LockOSThread() // for good, so the thread ends with this goroutine
			h.thread = unix.Gettid()
			made <- unix.Unshare(unix.CLONE_NEWNET)
			for f := range h.calls {
				f()
			}
		}()
		t.Cleanup(func() { close(h.calls) })
		rig.Need(t, "network", <-made)
		h.ip("link set lo up", "link add name docker0 type bridge", "address add 172.17.0.1/16 dev docker0", "link set docker0 up")
		n[i] = h
	}
	n[0].ip(fmt.Sprint("link add name eth0 type veth peer name eth0 netns ", n[1].thread))
	for _, h := range n {
		h.ip("address add "+h.address+"/24 dev eth0", "link set eth0 up")
	}
	return n
}

// do runs f on the host: the sockets and the processes that it makes belong there.
func (h *host) do(f func() error) {
	done := make(chan error)
	h.calls <- func() { done <- f() }
	require.NoError(h.t, <-done)
}

func (h *host) ip(commands ...string) {
	h.do(func() error {
		ip := exec.Command("ip", "-batch", "-")
		ip.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
		if output, err := ip.CombinedOutput(); err != nil {
			return fmt.Errorf("ip %q: %w: %s", commands, err, output)
		}
		return nil
	})
}

func (h *host) sysctl(name, value string) {
	h.do(func() error { return os.WriteFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), []byte(value), 0) })
}

// A disturbance begins when it is called, and returns what ends it.
type disturbance func() (end func())

// linkDown makes calls fail at once on that host, and with "no route to host" on the other.
func (h *host) linkDown() (end func()) {
	h.ip("link set eth0 down")
	return func() { h.ip("link set eth0 up") }
}

// dropPackets loses everything without a word, as a switch that restarts does.
func (n network) dropPackets() (end func()) {
	for i, h := range n {
		h.ip("neighbour replace " + n[1-i].address + " lladdr 02:00:00:00:00:01 dev eth0")
	}
	return func() {
		for i, h := range n {
			h.ip("neighbour delete " + n[1-i].address + " dev eth0")
		}
	}
}

// idleCallers opens connections that never say anything, to those of the host's ports that are open.
func (h *host) idleCallers(count int, ports ...int) (end func()) {
	var sockets []int
	h.do(func() error {
		for _, port := range ports {
			for range count {
				socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
				if err != nil {
					return err
				}
				sockets = append(sockets, socket)
				_ = unix.Connect(socket, &unix.SockaddrInet4{Addr: [4]byte(net.ParseIP(h.address).To4()), Port: port})
			}
		}
		return nil
	})
	return func() {
		for _, socket := range sockets {
			_ = unix.Close(socket)
		}
	}
}

// record keeps every packet on the cable, and returns a function that gives them all.
func (n network) record() (stop func() []byte) {
	var socket int
	n[0].do(func() (err error) {
		const allProtocols = unix.ETH_P_ALL << 8 // in network byte order
		if socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		check(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20))
		return unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: allProtocols, Ifindex: must(net.InterfaceByName("eth0")).Index})
	})
	return func() (all []byte) {
		defer unix.Close(socket)
		packet := make([]byte, 1<<17)
		for size, err := unix.Read(socket, packet); err == nil; size, err = unix.Read(socket, packet) {
			all = append(all, packet[:size]...)
		}
		require.Zero(n[0].t, must(unix.GetsockoptTpacketStats(socket, unix.SOL_PACKET, unix.PACKET_STATISTICS)).Drops)
		return all
	}
}
