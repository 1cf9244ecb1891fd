package job

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/transport"
)

// A directory says where every rank is. It is one block without pointers, which never changes, so the ranks
// of a host can share a copy: a header, the sites, an entry for each rank, and the providers' own addresses.
type directory struct {
	block   []byte
	sites   []site
	entries []entry
	drivers []byte
}

type directoryHeader struct{ Sites, Ranks uint32 }

// A site is what the ranks of one host usually have in common.
type site struct {
	Machine, Host uint64
	Abilities     transport.Table
	DriverBytes   [transport.MaxProviders]uint16
	IPs           [oob.MaxIPs][16]byte
	HostName      [44]byte
	IPCount       uint32
}

// An entry is what is one rank's own.
type entry struct {
	CPUSet, Process uint64
	DriversAt       uint64
	Site, PID       uint32
	Port, Agent     uint16
	Name            oob.Name
	PublicKey       auth.PublicKey
}

// A listing is all that one rank has published.
type listing struct {
	*address
	*networkAddress
	drivers []byte
}

// compile returns the block of a directory.
func compile(size int, listingOf func(rank int) listing) []byte {
	var sites []site
	var drivers []byte
	entries, numbers := make([]entry, size), map[site]uint32{}
	for rank := range entries {
		l := listingOf(rank)
		s := site{l.Machine, l.Host, l.Abilities, l.DriverBytes, l.IPs, l.HostName, uint32(min(l.IPCount, oob.MaxIPs))}
		number, known := numbers[s]
		if !known {
			number = uint32(len(sites))
			numbers[s], sites = number, append(sites, s)
		}
		entries[rank] = entry{l.CPUSet, l.Process, uint64(len(drivers)), number, l.PID, l.Port, 0, l.Name, l.PublicKey}
		if drivers = append(drivers, l.drivers...); l.Agent {
			entries[rank].Agent = 1
		}
	}
	header := directoryHeader{uint32(len(sites)), uint32(size)}
	return slices.Concat(apply.BytesOf(&header), apply.Bytes(sites), apply.Bytes(entries), drivers)
}

var errDirectory = errors.New("the ranks' addresses are malformed")

// openDirectory checks an aligned block, after which nothing in it can lead out of bounds.
func openDirectory(block []byte, size int) (d directory, err error) {
	var header directoryHeader
	rest := block[copy(apply.BytesOf(&header), block):]
	sites, entries := int(header.Sites)*len(apply.BytesOf(new(site))), size*len(apply.BytesOf(new(entry)))
	if int(header.Ranks) != size || len(rest) < sites+entries {
		return d, errDirectory
	}
	d = directory{block, apply.Slice[site](rest[:sites]), apply.Slice[entry](rest[sites:][:entries]), rest[sites+entries:]}
	for rank := range d.entries {
		e, room := &d.entries[rank], uint64(len(d.drivers))
		if e.Site >= header.Sites || e.DriversAt > room || uint64(total(d.site(rank).DriverBytes[:])) > room-e.DriversAt {
			return directory{}, errDirectory
		}
	}
	return d, nil
}

func total(lengths []uint16) (n int) {
	for _, length := range lengths {
		n += int(length)
	}
	return n
}

func (d *directory) site(rank int) *site { return &d.sites[d.entries[rank].Site] }

func (d *directory) driverAddress(lane transport.Lane, rank int) []byte {
	lengths := &d.site(rank).DriverBytes
	n := lengths[lane]
	return d.drivers[d.entries[rank].DriversAt:][total(lengths[:lane]):][:n:n]
}

// A contact is all that it takes to call a rank.
type contact struct {
	Rank      int32
	Local     bool // its Unix socket is to be used
	IPCount   uint8
	Port      uint16
	Name      oob.Name
	IPs       [oob.MaxIPs][16]byte
	PublicKey auth.PublicKey
}

func (d *directory) contact(rank, caller int) contact {
	e, s := &d.entries[rank], d.site(rank)
	return contact{int32(rank), s.Host == d.site(caller).Host, uint8(s.IPCount), e.Port, e.Name, s.IPs, e.PublicKey}
}

func (c *contact) address() oob.Address {
	to := oob.Address{Name: c.Name, SameHost: c.Local, Port: c.Port}
	for _, ip := range c.IPs[:min(c.IPCount, oob.MaxIPs)] {
		to.IPs = append(to.IPs, netip.AddrFrom16(ip).Unmap())
	}
	return to
}

// sources says from whom each rank gets the directory, given that rank 0 has it. The first ranks of the hosts pass
// it down a binomial tree, and each shares its copy with the rest of its host. A source precedes those that it serves.
func (d *directory) sources() []int {
	sources, first := make([]int, len(d.entries)), map[uint64]int{}
	var firsts []int
	for rank := range sources {
		host, known := d.site(rank).Host, false
		if sources[rank], known = first[host]; !known {
			first[host], firsts = rank, append(firsts, rank)
			sources[rank] = firsts[parentOf(len(firsts)-1)]
		}
	}
	return sources
}
