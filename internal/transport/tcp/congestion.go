package tcp

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
)

// chooseCongestion gives a socket the algorithm of that name. With none, it only steers clear of BBR,
// whose pacing suits long paths, and slows a round trip on a short one by a tenth.
func chooseCongestion(socket int, name string) error {
	set := func(name string) error {
		return unix.SetsockoptString(socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION, name)
	}
	if name != "" {
		return set(name)
	}
	if current, _ := unix.GetsockoptString(socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION); strings.HasPrefix(current, "bbr") && set("cubic") != nil {
		_ = set("reno") // which every user may have
	}
	return nil
}

// CheckCongestion returns an error if this process may not use the algorithm of that name.
func CheckCongestion(name string) error {
	if name == "" {
		return nil
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return sys.Explain(err)
	}
	defer func() { _ = unix.Close(socket) }()
	if err := chooseCongestion(socket, name); err != nil {
		return fmt.Errorf("setting %s: the kernel refuses %.80q (see net.ipv4.tcp_allowed_congestion_control): %w", config.TCPCongestion.Name(), name, err)
	}
	return nil
}
