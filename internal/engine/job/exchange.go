package job

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// ownDescriptors is about how many a rank has open beside its connections to peers.
const ownDescriptors = 24

// fewRanks is the most whose addresses every rank gets from the launcher, which is the quickest way for them.
// More take a [largeExchange]. Only tests change it.
var fewRanks = 64

// allgatherBytes returns every rank's block, which all have one length.
func allgatherBytes(g bootstrap.Group, mine []byte) ([]byte, error) {
	if g.Size() == 1 {
		return mine, nil
	}
	all := make([]byte, len(mine)*g.Size())
	if err := g.Allgather(all, mine); err != nil {
		return nil, fmt.Errorf("exchanging addresses: %w", err)
	}
	return all, nil
}

func allgather[T address | networkAddress](g bootstrap.Group, mine T) ([]T, error) {
	encoded, err := allgatherBytes(g, Encode(mine))
	if err != nil {
		return nil, err
	}
	return decodeAll[T](encoded, g.Size())
}

func decodeAll[T address | networkAddress](encoded []byte, n int) ([]T, error) {
	all := make([]T, n)
	_, err := binary.Decode(encoded, binary.LittleEndian, all)
	return all, err
}

// shareFailure tells every rank why the first one failed.
func shareFailure(g bootstrap.Group, first int, mine error) error {
	var text [480]byte
	if mine != nil {
		copy(text[:], mine.Error())
	}
	texts, err := allgatherBytes(g, text[:])
	if mine == nil {
		if mine = err; err == nil {
			mine = errors.New(string(bytes.TrimRight(texts[first*len(text):][:len(text)], "\x00")))
		}
		return fmt.Errorf("rank %d: %w", first, mine)
	}
	return fmt.Errorf("rank %d: %w", g.Rank(), mine)
}

// exchange opens this rank's sockets and learns everyone's. A failure on one rank, such as
// the one passed in, fails on all.
func (j *Job) exchange(failure error) (err error) {
	// Rank 0 leads its host's collectives and the finalize barrier, and so is about to connect to each of their members.
	if need := min(j.size, 2*finalizeRadix) + ownDescriptors; j.rank == 0 && need >= sys.FirstDescriptors {
		var reserving sync.WaitGroup
		defer reserving.Wait()
		reserving.Go(func() { sys.ReserveDescriptors(need) })
	}
	j.survives = config.PeerFailure.Get(j.Settings) == config.FailureReport
	for lane, p := range j.Providers {
		j.offered[lane] = p.Offer(j.Settings)
		j.mapping = j.mapping || j.offered[lane].Has(transport.Mapping)
	}
	j.own = j.ownAddress()
	// Even a rank that has failed listens, since in a large job that is how it tells the others.
	if failure = cmp.Or(failure, j.joinHost()); j.size > fewRanks {
		return j.exchangeLarge(failure)
	}
	return j.exchangeSmall(failure)
}

// exchangeSmall takes one allgather on one host, a second if the job needs a network, and a third for transports with addresses.
func (j *Job) exchangeSmall(failure error) error {
	j.own.Failed = failure != nil
	addresses, err := allgather(j.Group, j.own)
	if err != nil {
		return err
	}
	if err := checkVersions(addresses); err != nil {
		return err
	}
	if first := slices.IndexFunc(addresses, func(a address) bool { return a.Failed }); first >= 0 {
		return shareFailure(j.Group, first, failure)
	}
	if addresses[j.rank].Name != j.own.Name {
		return errMisplaced
	}
	if err := checkJobWide(addresses); err != nil {
		return err
	}
	j.secret = addresses[0].Secret
	none := networkAddress{Abilities: j.probed()}
	listingOf := func(rank int) listing { return listing{&addresses[rank], &none, nil} }
	if span := spanOf(addresses); j.needsNetwork(span) {
		network, drivers, err := j.exchangeNetwork(span)
		if err != nil {
			return err
		}
		stride := len(drivers) / j.size
		listingOf = func(rank int) listing {
			return listing{&addresses[rank], &network[rank], drivers[rank*stride:][:stride]}
		}
	}
	return j.setDirectory(compile(j.size, listingOf))
}

var errMisplaced = errors.New("the group's Allgather did not put this rank's bytes at its rank")

// A span says how far apart a job's ranks are.
type span struct{ OneHost, OneMachine bool }

func spanOf(all []address) span {
	s := span{true, true}
	for rank := range all {
		s = span{s.OneHost && all[rank].Host == all[0].Host, s.OneMachine && all[rank].Machine == all[0].Machine}
	}
	return s
}

func (j *Job) needsNetwork(s span) bool {
	short := transport.Route{Table: j.offered, SameHost: true}.Choose().Short
	return !s.OneHost || j.offered[max(short, 0)].Has(transport.Network)
}

// joinHost probes the transports that stay on the host. The settings alone decide those, so they publish nothing.
func (j *Job) joinHost() (err error) {
	if j.size > 1 {
		listener, err := oob.ListenLocal(j.Network, j.own.Name)
		if err != nil {
			return err
		}
		j.listeners = append(j.listeners, listener)
	}
	for lane, p := range j.Providers {
		if can := j.offered[lane]; can != 0 && !can.Has(transport.Network) {
			if j.caps[lane], _, err = p.Probe(j.Settings); err != nil {
				return err
			}
		}
	}
	return nil
}

// exchangeNetwork returns the providers' own addresses in blocks of one length.
func (j *Job) exchangeNetwork(s span) (network []networkAddress, drivers []byte, err error) {
	var mine networkAddress
	drivers, failure := j.joinNetwork(&mine, s)
	if failure == nil && !s.OneMachine {
		if j.keys, failure = auth.NewKeyPair(); failure == nil {
			mine.PublicKey = j.keys.Public()
		}
	}
	mine.Failed = failure != nil
	if network, err = allgather(j.Group, mine); err != nil {
		return nil, nil, err
	}
	longest := 0
	for rank := range network {
		if network[rank].Failed {
			return nil, nil, shareFailure(j.Group, rank, failure)
		}
		longest = max(longest, total(network[rank].DriverBytes[:]))
	}
	if longest > 0 {
		drivers, err = allgatherBytes(j.Group, append(drivers, make([]byte, longest-len(drivers))...))
	}
	return network, drivers, err
}

// joinNetwork probes the network's transports, and listens on it unless the rank does already.
func (j *Job) joinNetwork(mine *networkAddress, s span) (drivers []byte, err error) {
	if drivers, err = j.probeNetwork(mine); err != nil || mine.Port != 0 {
		return drivers, err
	}
	return drivers, j.listenOnNetwork(mine, s)
}

// probeNetwork returns the providers' own addresses, end to end.
func (j *Job) probeNetwork(mine *networkAddress) (ofDrivers []byte, err error) {
	if !slices.ContainsFunc(j.offered[:], func(can transport.Abilities) bool { return can.Has(transport.Network) }) {
		return nil, fmt.Errorf("the job spans hosts, but %s allows only %s", config.Transports.Name(), config.Transports.Get(j.Settings)[0])
	}
	for lane, p := range j.Providers {
		if !j.offered[lane].Has(transport.Network) {
			continue
		}
		caps, address, err := p.Probe(j.Settings)
		j.log.Debug("probed a transport", "transport", p.Name(), "missing", err)
		switch unavailable := errors.Is(err, transport.ErrUnavailable); {
		case unavailable && config.Transports.Get(j.Settings) == nil:
		case unavailable:
			return nil, fmt.Errorf("%s was asked for: %w", p.Name(), err)
		case err != nil:
			return nil, err
		case len(address) > math.MaxUint16:
			return nil, fmt.Errorf("%s has an address of %d bytes", p.Name(), len(address))
		default:
			j.caps[lane], mine.DriverBytes[lane] = caps, uint16(len(address))
			ofDrivers = append(ofDrivers, address...)
		}
	}
	mine.Abilities = j.probed()
	return ofDrivers, nil
}

func (j *Job) listenOnNetwork(mine *networkAddress, s span) (err error) {
	ips := []netip.Addr{oob.Loopback}
	if !s.OneMachine {
		if ips, err = oob.OutsideIPs(config.TCPInterface.Get(j.Settings)); err != nil {
			return err
		}
	}
	listener, port, err := oob.ListenTCP(j.Network, ips, config.TCPPorts.Get(j.Settings))
	if err != nil {
		return err
	}
	j.listeners = append(j.listeners, listener)
	mine.Port, mine.IPCount = port, uint8(len(ips))
	for i, ip := range ips {
		mine.IPs[i] = ip.As16()
	}
	return nil
}
