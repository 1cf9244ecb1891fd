package job

import (
	"bytes"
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
	all := make([]T, g.Size())
	_, err = binary.Decode(encoded, binary.LittleEndian, all)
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
	mine := j.ownAddress()
	if failure == nil {
		failure = j.joinHost(mine.Name)
	}
	mine.Failed = failure != nil
	if j.addresses, err = allgather(j.Group, mine); err != nil {
		return err
	}
	if err := checkVersions(j.addresses); err != nil {
		return err
	}
	if first := slices.IndexFunc(j.addresses, func(a address) bool { return a.Failed }); first >= 0 {
		return shareFailure(j.Group, first, failure)
	}
	if j.addresses[j.rank].Name != mine.Name {
		return errors.New("the group's Allgather did not put this rank's bytes at its rank")
	}
	if err := checkJobWide(j.addresses); err != nil {
		return err
	}
	oneHost := !slices.ContainsFunc(j.addresses, func(a address) bool { return a.Host != mine.Host })
	if short := (transport.Route{Table: j.offered, SameHost: true}).Choose().Short; oneHost && !j.offered[max(short, 0)].Has(transport.Network) {
		return nil
	}
	return j.exchangeNetwork()
}

// joinHost probes the transports that stay on the host. The settings alone decide those, so they publish nothing.
func (j *Job) joinHost(name oob.Name) (err error) {
	for lane, p := range j.Providers {
		if can := j.offered[lane]; can != 0 && !can.Has(transport.Network) {
			if j.caps[lane], _, err = p.Probe(j.Settings); err != nil {
				return err
			}
		}
	}
	if j.size == 1 {
		return nil
	}
	listener, err := oob.ListenLocal(name)
	if err == nil {
		j.listeners = append(j.listeners, listener)
	}
	return err
}

func (j *Job) exchangeNetwork() (err error) {
	var mine networkAddress
	ofDrivers, failure := j.probeNetwork(&mine)
	if failure == nil {
		failure = j.listenOnNetwork(&mine)
	}
	mine.Failed = failure != nil
	if j.network, err = allgather(j.Group, mine); err != nil {
		return err
	}
	if first := slices.IndexFunc(j.network, func(n networkAddress) bool { return n.Failed }); first >= 0 {
		return shareFailure(j.Group, first, failure)
	}
	return j.exchangeDriverAddresses(ofDrivers)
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

func (j *Job) listenOnNetwork(mine *networkAddress) (err error) {
	ips := []netip.Addr{oob.Loopback}
	if j.Locality().OnMachine < j.size {
		if ips, err = oob.OutsideIPs(config.TCPInterface.Get(j.Settings)); err != nil {
			return err
		}
		if j.keys, err = auth.NewKeyPair(); err != nil {
			return err
		}
		mine.PublicKey = j.keys.Public()
	}
	listener, port, err := oob.ListenTCP(ips, config.TCPPorts.Get(j.Settings))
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

// exchangeDriverAddresses is a third round, which only a job with such a transport needs.
func (j *Job) exchangeDriverAddresses(mine []byte) error {
	longest := 0
	for rank := range j.network {
		total := 0
		for _, n := range j.network[rank].DriverBytes {
			total += int(n)
		}
		longest = max(longest, total)
	}
	if longest == 0 {
		return nil
	}
	all, err := allgatherBytes(j.Group, append(mine, make([]byte, longest-len(mine))...))
	if err != nil {
		return err
	}
	j.ofDrivers = make([][transport.MaxProviders][]byte, j.size)
	for rank := range j.ofDrivers {
		block := all[rank*longest:]
		for lane, n := range j.network[rank].DriverBytes {
			j.ofDrivers[rank][lane], block = block[:n:n], block[n:]
		}
	}
	return nil
}
