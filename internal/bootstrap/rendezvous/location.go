package rendezvous

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// abstractSocket is for one host. The kernel vouches for the user at each end, so there is no secret.
type abstractSocket string

func (abstractSocket) String() string { return "on this host" }

func (s abstractSocket) listen() (net.Listener, []byte, error) {
	l, err := net.Listen("unix", string(s))
	return l, nil, err
}

func (s abstractSocket) locate(context.Context) ([]net.Addr, []byte, error) {
	return []net.Addr{&net.UnixAddr{Net: "unix", Name: string(s)}}, nil, nil
}

// address is a HOST:PORT that the user chose.
type address struct {
	host   string
	port   int
	secret []byte
}

func newAddress(hostPort, secret string) (location, error) {
	const shortest = 16
	host, port, _ := net.SplitHostPort(hostPort)
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || host == "" {
		return nil, fmt.Errorf("rendezvous=%s: want HOST:PORT with a port from 1 to 65535, or a directory", hostPort)
	}
	if len(secret) < shortest {
		return nil, fmt.Errorf("to meet at %s the ranks need a secret: give them all the same %s of at least %d random characters",
			hostPort, EnvSecret, shortest)
	}
	return address{host, int(n), []byte(secret)}, nil
}

func (a address) String() string { return "at " + net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func (a address) listen() (net.Listener, []byte, error) {
	// A host often knows its own name as a loopback address, which the others cannot reach.
	host := a.host
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" {
		host = ""
	}
	l, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(a.port)))
	return l, a.secret, err
}

func (a address) locate(ctx context.Context) (addresses []net.Addr, secret []byte, err error) {
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, a.host)
	for _, ip := range ips {
		addresses = append(addresses, &net.TCPAddr{IP: ip.IP, Zone: ip.Zone, Port: a.port})
	}
	return addresses, a.secret, err
}

// addressFile is a file in a shared directory, which only its user can read: a new secret, then rank 0's addresses.
type addressFile string

func newDirectory(dir, id string) (location, error) {
	if _, err := os.Stat(dir + "/."); err != nil {
		return nil, fmt.Errorf("rendezvous=%s is neither HOST:PORT nor a directory: %w", dir, errors.Unwrap(err))
	}
	return addressFile(filepath.Join(dir, "farside-"+id)), nil
}

func (file addressFile) String() string { return "through " + filepath.Dir(string(file)) }

func (file addressFile) listen() (net.Listener, []byte, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, nil, err
	}
	l, err := net.ListenTCP("tcp", nil)
	if err != nil {
		return nil, nil, err
	}
	lines := []string{rand.Text()}
	for _, a := range own {
		if ip, ok := a.(*net.IPNet); ok && !ip.IP.IsLinkLocalUnicast() {
			lines = append(lines, (&net.TCPAddr{IP: ip.IP, Port: l.Addr().(*net.TCPAddr).Port}).String())
		}
	}
	if err := file.write(strings.Join(lines, "\n")); err != nil {
		_ = l.Close()
		return nil, nil, err
	}
	return advertised{l, file}, []byte(lines[0]), nil
}

// write makes the whole text appear at once.
func (file addressFile) write(text string) error {
	f, err := os.CreateTemp(filepath.Split(string(file)))
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), string(file))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

func (file addressFile) locate(context.Context) ([]net.Addr, []byte, error) {
	// Listing the directory makes NFS forget that it has just found no such file.
	if dir, err := os.Open(filepath.Dir(string(file))); err == nil {
		_, _ = dir.Readdirnames(1)
		_ = dir.Close()
	}
	f, err := os.OpenFile(string(file), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil, nil, fmt.Errorf("%s belongs to another user", string(file))
	}
	text, err := io.ReadAll(io.LimitReader(f, 64<<10))
	lines := strings.Fields(string(text))
	if err != nil || len(lines) < 2 {
		return nil, nil, fmt.Errorf("%s holds no address", string(file))
	}
	var addresses []net.Addr
	for _, line := range lines[1:] {
		address, err := netip.ParseAddrPort(line)
		if err != nil {
			return nil, nil, fmt.Errorf("%s holds %.60q, which is no address", string(file), line)
		}
		addresses = append(addresses, net.TCPAddrFromAddrPort(address))
	}
	return addresses, []byte(lines[0]), nil
}

// advertised is a listener that removes its file when it closes.
type advertised struct {
	net.Listener
	file addressFile
}

func (a advertised) Close() error {
	return errors.Join(os.Remove(string(a.file)), a.Listener.Close())
}
