package oob

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
)

// MaxIPs is how many addresses a rank publishes. The tcp.interface setting narrows the choice.
const MaxIPs = 8

// Name identifies a rank's Unix socket. It is abstract, so nothing is left in the file system.
type Name [12]byte

func (n Name) socket() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@farside-" + hex.EncodeToString(n[:])}
}

// Address says how to reach a rank.
type Address struct {
	Name     Name
	SameHost bool // Name is reachable
	Port     uint16
	IPs      []netip.Addr // candidates, of which some may lead elsewhere or nowhere
}

// Candidates lists where to call.
func (a Address) Candidates(overTCP bool) (addresses []net.Addr) {
	if a.SameHost && !overTCP {
		return []net.Addr{a.Name.socket()}
	}
	for _, ip := range a.IPs {
		addresses = append(addresses, net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, a.Port)))
	}
	return addresses
}

// ListenLocal opens the socket on which ranks of this host call.
func ListenLocal(network Network, name Name) (Listener, error) {
	listener, err := network.Listen("unix", name.socket().Name)
	return listener, sys.Explain(err)
}

// Loopback is the only address of a job that stays on one machine.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// ListenTCP listens on the only address in ips, or else on all, and returns the port.
func ListenTCP(network Network, ips []netip.Addr, ports config.PortRange) (Listener, uint16, error) {
	host := ""
	if len(ips) == 1 {
		host = ips[0].String()
	}
	for port := ports.Low; ; port++ {
		listener, err := network.Listen("tcp", net.JoinHostPort(host, fmt.Sprint(port)))
		if err == nil {
			return listener, netip.MustParseAddrPort(listener.Addr().String()).Port(), nil
		}
		if port >= ports.High {
			return nil, 0, fmt.Errorf("no TCP port to listen on (see %s): %w", config.TCPPorts.Name(), sys.Explain(err))
		}
	}
}

// OutsideIPs lists this host's addresses that another host might reach, IPv4 first.
// Those of interfaces that are down come last: a link may be down only for now, and addresses are published once.
// A filter is an interface's name or a CIDR prefix.
func OutsideIPs(filter string) ([]netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, sys.Explain(err)
	}
	wanted, _ := netip.ParsePrefix(filter)
	var up, down []netip.Addr
	var names []string
	for _, iface := range interfaces {
		addresses, err := iface.Addrs()
		if err != nil {
			continue
		}
		list := &down
		if iface.Flags&net.FlagUp != 0 {
			list, names = &up, append(names, iface.Name)
		}
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			ip := prefix.Addr()
			if err == nil && !ip.IsLinkLocalUnicast() &&
				(filter == "" && !ip.IsLoopback() || filter == iface.Name || wanted.Contains(ip)) {
				*list = append(*list, ip)
			}
		}
	}
	ipv4First := func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() }
	slices.SortStableFunc(up, ipv4First)
	slices.SortStableFunc(down, ipv4First)
	ips := slices.Concat(up, down)
	if len(ips) == 0 {
		return nil, fmt.Errorf("no address for other hosts to call (%s=%q; interfaces that are up: %v)",
			config.TCPInterface.Name(), filter, names)
	}
	return ips[:min(len(ips), MaxIPs)], nil
}
