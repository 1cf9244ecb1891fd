package engine

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// card is all that a rank publishes in a job on one host. Its size, and the place of version,
// never change, so that ranks of any two versions can tell each other so.
// Both supported architectures are little-endian, so it travels as it lies in memory.
type card struct {
	version uint16
	failed  bool
	terms   terms
	agent   bool // it serves while its program computes
	pid     uint32
	cpus    uint32 // in its affinity mask
	machine uint64 // equal when abstract sockets and loopback are shared
	host    uint64 // the machine, or a pretended part of it
	cpuSet  uint64 // equal when two ranks compete for the same CPUs
	process uint64
	name    oob.Name
	secret  oob.Secret // rank 0's is the job's
	label   [44]byte   // the host's name, for messages
}

// terms are the settings on which all ranks must agree.
type terms struct {
	transports transport.Set
	policy     config.FailurePolicy
	direct     bool
	nicAtomics bool
}

// netCard is what a rank adds when the job needs a network.
type netCard struct {
	failed  bool
	verbs   bool
	port    uint16
	count   uint16
	atomics bool // its NIC has them
	_       uint8
	ips     [oob.MaxIPs][16]byte
}

var processID = sync.OnceValue(func() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return binary.LittleEndian.Uint64(id[:])
})

func digest(parts ...[]byte) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		_, _ = h.Write(part)
	}
	return h.Sum64()
}

// Offered returns the transports that the settings allow, and whether they allow the direct path.
func Offered(s *config.Settings) (allowed transport.Set, direct bool) {
	allowed = transport.Named(config.Transports.Get(s))
	if allowed.Has(transport.Shm) && !config.ShmCMA.Get(s) {
		allowed = allowed.Without(transport.CMA)
	}
	return allowed, allowed.Has(transport.Shm) && config.ShmDirect.Get(s)
}

func newCard(s *config.Settings) card {
	machine, pretended := sys.MachineID(), config.Host.Get(s)
	var affinity unix.CPUSet
	_ = unix.SchedGetaffinity(0, &affinity)
	c := card{
		version: wire.Version,
		terms:   terms{policy: config.PeerFailure.Get(s)},
		agent:   config.Agent.Get(s),
		pid:     uint32(os.Getpid()),
		cpus:    uint32(sys.AllowedCPUs()),
		machine: digest(machine[:]),
		host:    digest(machine[:], []byte(pretended)),
		cpuSet:  digest([]byte(sys.BootID()), apply.BytesOf(&affinity)),
		process: processID(),
	}
	c.terms.transports, c.terms.direct = Offered(s)
	if c.terms.transports.Has(transport.Verbs) {
		c.terms.nicAtomics = config.VerbsAtomics.Get(s)
	}
	_, _ = rand.Read(c.name[:])
	_, _ = rand.Read(c.secret[:])
	if pretended == "" {
		pretended, _ = os.Hostname()
	}
	copy(c.label[:], pretended)
	return c
}

func (c *card) hostName() string { return string(bytes.TrimRight(c.label[:], "\x00")) }

// checkCards gives the same verdict on every rank.
func checkCards(cards []card) error {
	for rank := range cards {
		if v := cards[rank].version; v != cards[0].version {
			return fmt.Errorf("rank 0 speaks wire version %d and rank %d version %d: build every rank against the same release of Farside",
				cards[0].version, rank, v)
		}
	}
	return nil
}

func checkTerms(cards []card) error {
	for rank := range cards {
		if cards[rank].terms != cards[0].terms {
			return fmt.Errorf("ranks 0 and %d differ in a setting that all must share: %s, %s, %s, %s or %s", rank,
				config.Transports.Name(), config.PeerFailure.Name(), config.ShmDirect.Name(),
				config.ShmCMA.Name(), config.VerbsAtomics.Name())
		}
	}
	return nil
}

func (n *netCard) setIPs(ips []netip.Addr) {
	n.count = uint16(len(ips))
	for i, ip := range ips {
		n.ips[i] = ip.As16()
	}
}

func (n *netCard) addresses() []netip.Addr {
	ips := make([]netip.Addr, min(n.count, oob.MaxIPs))
	for i := range ips {
		ips[i] = netip.AddrFrom16(n.ips[i]).Unmap()
	}
	return ips
}
