//go:build cgo

package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A port is a snapshot of one port of one device.
type port struct {
	ibv.Port
	device   string
	number   int
	gids     []ibv.GID
	gid      ibv.GID // the chosen one
	atomics  bool
	node     int    // of NUMA, or -1
	distance int    // from this rank's CPUs to that
	why      string // it was chosen
	unfit    error  // why the device cannot be used, whatever the port's state
}

// A selector is what the settings ask for. Its fields are "", 0 and -1 where they leave the choice.
type selector struct {
	device    string
	port, gid int
	atomics   bool

	localRank int
	distance  func(node int) int // nil if it does not matter
}

// selectorsOf returns one selector for each device that verbs.device lists. Ranks take them in turn.
func selectorsOf(s *config.Settings) (selectors []selector) {
	for name := range strings.SplitSeq(config.VerbsDevice.Get(s), ",") {
		selectors = append(selectors, selector{
			device: strings.TrimSpace(name), port: config.VerbsPort.Get(s), gid: config.VerbsGID.Get(s), atomics: config.VerbsAtomics.Get(s),
		})
	}
	return selectors
}

// Devices lists every port of every device, usable or not.
func Devices() ([]Device, error) {
	ports, err := survey(selector{gid: -1})
	devices := make([]Device, len(ports))
	for i, p := range ports {
		devices[i] = p.describe()
	}
	return devices, err
}

// Probe reports whether the port that the settings choose has atomics, or else why there is no such port.
// On a host without RDMA it costs one system call.
func Probe(s *config.Settings) (atomics bool, err error) {
	atomics = true
	for _, want := range selectorsOf(s) {
		p, err := findPort(want)
		if err != nil {
			return false, err
		}
		atomics = atomics && p.atomics
	}
	return atomics, nil
}

func findPort(want selector) (port, error) {
	ports, err := survey(want)
	if err != nil {
		return port{}, err
	}
	return choose(ports, want)
}

func survey(want selector) ([]port, error) {
	// Looking first spares most hosts the loading of libibverbs and all its providers.
	if _, err := os.Stat("/dev/infiniband"); errors.Is(err, fs.ErrNotExist) && !ibv.Imitated() {
		return nil, fmt.Errorf("%w: this host has no RDMA device (no /dev/infiniband)", ErrUnavailable)
	}
	names, err := ibv.Names()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%w: libibverbs finds no device: is its provider installed (ibverbs-providers)?", ErrUnavailable)
	}
	slices.Sort(names) // so that like hosts choose alike
	var ports []port
	for _, name := range names {
		ports = append(ports, portsOf(name, want)...)
	}
	return ports, nil
}

func portsOf(name string, want selector) []port {
	switch {
	case want.device != "" && want.device != name:
		return []port{{device: name, number: 1}}
	case strings.HasPrefix(name, "smi"): // the sub-devices of a multi-plane adapter, such as ConnectX-8
		return []port{{device: name, number: 1, unfit: errors.New("it is only for managing the subnet")}}
	}
	device, err := ibv.Open(name)
	if err != nil {
		return []port{{device: name, number: 1, unfit: err}}
	}
	defer func() { _ = device.Close() }() // nothing was made on it
	node, err := strconv.Atoi(device.Attribute("device/numa_node"))
	if err != nil {
		node = -1
	}
	ports := make([]port, device.Ports)
	for i := range ports {
		p := port{device: name, number: i + 1, atomics: device.Atomics, node: node}
		if p.Port, p.unfit = device.Port(p.number); p.unfit == nil {
			p.unfit = fitness(device, want)
		}
		if p.Ethernet && want.gid < 0 {
			p.gids = device.GIDs(p.number, p.GIDs)
		} else if gid, ok := device.GID(p.number, max(0, want.gid)); ok {
			p.gids = []ibv.GID{gid}
		}
		ports[i] = p
	}
	return ports
}

func fitness(d *ibv.Device, want selector) error {
	switch {
	case !d.IBTransport:
		return errors.New("it is neither InfiniBand nor RoCE")
	case d.SharedDepth < chunkBuffers:
		return errors.New("it has no shared receive queues")
	case d.SendDepth < minDepth || d.ReadsIn < 1 || d.ReadsOut < 1:
		return errors.New("its queue pairs are too shallow")
	case want.atomics && !d.Atomics:
		return errors.New("it has no atomics, which verbs.atomics asks for")
	}
	return nil
}

// choose returns the best usable port that want allows. InfiniBand comes before Ethernet, which on a host that has both is
// usually the management network, and for that reason fast before slow. Up to there like hosts choose alike, and so stay
// on one fabric. Among what is left a rank takes the nearest, in turn with the other ranks of its host.
func choose(ports []port, want selector) (port, error) {
	var usable []port
	var reasons []string
	for _, p := range ports {
		if want.distance != nil {
			p.distance = want.distance(p.node)
		}
		if err := p.accept(want); err != nil {
			reasons = append(reasons, fmt.Sprintf("%s port %d: %v", p.device, p.number, err))
		} else {
			usable = append(usable, p)
		}
	}
	if len(usable) == 0 {
		return port{}, fmt.Errorf("%w: no usable port: %s", ErrUnavailable, strings.Join(reasons, "; "))
	}
	var why []string
	keepBest := func(reason string, merit func(*port) float64) {
		best, before := slices.MaxFunc(usable, func(a, b port) int { return cmp.Compare(merit(&a), merit(&b)) }), len(usable)
		if usable = slices.DeleteFunc(usable, func(p port) bool { return merit(&p) < merit(&best) }); len(usable) < before {
			why = append(why, reason)
		}
	}
	keepBest("InfiniBand comes before Ethernet", func(p *port) float64 { return oneIf(!p.Ethernet) })
	keepBest("it has the most routable address", func(p *port) float64 { return oneIf(p.Ethernet) * float64(gidMerit(p.gid)) })
	keepBest("none is faster", func(p *port) float64 { return p.Gbps })
	first := usable[0]
	keepBest("it is on the subnet of the first by name", func(p *port) float64 { return oneIf(p.Ethernet || p.SubnetManager == first.SubnetManager) })
	keepBest("none is nearer to the rank's CPUs", func(p *port) float64 { return -float64(p.distance) })

	// The second term keeps the turns even where every other rank is on another socket.
	n := len(usable)
	p := usable[(want.localRank+want.localRank/n)%n]
	switch {
	case n > 1:
		why = append(why, fmt.Sprintf("the host's ranks take %d such ports in turn", n))
	case want.device != "":
		why = append(why, "verbs.device names it")
	case len(why) == 0:
		why = append(why, "it is the only usable port")
	}
	p.why = strings.Join(why, "; ")
	return p, nil
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (p *port) network() string { return network(p.Ethernet, p.gid.RoCEv2, p.gid.Addr) }

// accept chooses the port's GID, or says why the port will not do.
func (p *port) accept(want selector) error {
	switch {
	case want.device != "" && want.device != p.device:
		return fmt.Errorf("verbs.device is %.80q", want.device)
	case want.port != 0 && want.port != p.number:
		return fmt.Errorf("verbs.port is %d", want.port)
	case p.unfit != nil:
		return p.unfit
	case p.State != ibv.PortActive:
		return fmt.Errorf("it is %v", p.State)
	case len(p.gids) == 0 && want.gid < 0:
		return errors.New("it has no GID")
	case want.gid < 0:
		p.gid = p.bestGID()
		return nil
	}
	i := slices.IndexFunc(p.gids, func(g ibv.GID) bool { return g.Index == want.gid })
	if i < 0 {
		return fmt.Errorf("it has no GID %d, which verbs.gid asks for", want.gid)
	}
	p.gid = p.gids[i]
	return nil
}

func (p *port) bestGID() ibv.GID {
	return slices.MaxFunc(p.gids, func(a, b ibv.GID) int { return gidMerit(a) - gidMerit(b) })
}

// gidMerit prefers what routers forward: RoCE v2, an address that is not link-local, and then IPv4.
func gidMerit(g ibv.GID) (merit int) {
	addr := g.Addr.Unmap()
	for _, good := range [...]bool{g.RoCEv2, !addr.IsLinkLocalUnicast(), addr.Is4()} {
		if merit *= 2; good {
			merit++
		}
	}
	return merit
}

func (p *port) describe() Device {
	d := Device{Name: p.device, Port: p.number, State: p.State.String(), LinkLayer: linkLayer(p.Ethernet), GIDIndex: -1}
	if p.unfit != nil {
		d.State = fmt.Sprintf("unusable (%v)", p.unfit)
	}
	if len(p.gids) > 0 {
		gid := p.bestGID()
		d.GIDIndex, d.GID = gid.Index, gid.Addr.String()
	}
	return d
}

func linkLayer(ethernet bool) string {
	if ethernet {
		return "Ethernet"
	}
	return "InfiniBand"
}
