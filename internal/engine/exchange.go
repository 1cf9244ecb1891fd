package engine

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/tcp"
	"github.com/farside/farside/internal/transport/verbs"
)

// ownDescriptors is about how many a rank has open beside its links.
const ownDescriptors = 24

func allgather[T any](g bootstrap.Group, mine T) ([]T, error) {
	all := make([]T, g.Size())
	if g.Size() == 1 {
		all[0] = mine
		return all, nil
	}
	if err := g.Allgather(apply.Bytes(all), apply.BytesOf(&mine)); err != nil {
		return nil, fmt.Errorf("exchanging addresses: %w", err)
	}
	return all, nil
}

// shareFailure tells every rank why the first one failed.
func shareFailure(g bootstrap.Group, first int, mine error) error {
	var text [480]byte
	if mine != nil {
		copy(text[:], mine.Error())
	}
	texts, err := allgather(g, text)
	if mine == nil {
		if mine = err; err == nil {
			mine = errors.New(string(bytes.TrimRight(texts[first][:], "\x00")))
		}
		return fmt.Errorf("rank %d: %w", first, mine)
	}
	return fmt.Errorf("rank %d: %w", g.Rank(), mine)
}

// exchange opens this rank's sockets and learns everyone's. A failure on one rank, such as
// the one passed in, fails on all.
func (p *Pool) exchange(failure error) (err error) {
	// Rank 0 leads a board and the last meeting, and so is about to hold a link to each of their members.
	if need := min(p.size, 2*meetingRadix) + ownDescriptors; p.rank == 0 && need >= sys.FirstDescriptors {
		var reserving sync.WaitGroup
		defer reserving.Wait()
		reserving.Go(func() { sys.ReserveDescriptors(need) })
	}
	mine := newCard(p.settings)
	if failure == nil && p.size > 1 {
		listener, err := oob.ListenLocal(mine.name)
		if failure = err; err == nil {
			p.listeners = append(p.listeners, listener)
		}
	}
	mine.failed = failure != nil
	if p.cards, err = allgather(p.group, mine); err != nil {
		return err
	}
	if err := checkCards(p.cards); err != nil {
		return err
	}
	if first := slices.IndexFunc(p.cards, func(c card) bool { return c.failed }); first >= 0 {
		return shareFailure(p.group, first, failure)
	}
	if p.cards[p.rank].name != mine.name {
		return errors.New("the group's Allgather did not put this rank's bytes at its rank")
	}
	if err := checkTerms(p.cards); err != nil {
		return err
	}
	p.terms = mine.terms
	oneHost := !slices.ContainsFunc(p.cards, func(c card) bool { return c.host != mine.host })
	if oneHost && p.terms.transports.Has(transport.Shm) {
		return nil
	}
	return p.exchangeNetwork()
}

func (p *Pool) exchangeNetwork() (err error) {
	mine, failure := p.joinNetwork()
	mine.failed = failure != nil
	if p.netCards, err = allgather(p.group, mine); err != nil {
		return err
	}
	if first := slices.IndexFunc(p.netCards, func(c netCard) bool { return c.failed }); first >= 0 {
		return shareFailure(p.group, first, failure)
	}
	return nil
}

func (p *Pool) joinNetwork() (netCard, error) {
	var mine netCard
	allowed := p.terms.transports
	if !allowed.Has(transport.TCP) && !allowed.Has(transport.Verbs) {
		return mine, fmt.Errorf("the job spans hosts, but %s allows only shm", config.Transports.Name())
	}
	if allowed.Has(transport.Verbs) {
		var err error
		mine.atomics, err = verbs.Probe(p.settings)
		if mine.verbs = err == nil; err != nil && config.Transports.Get(p.settings) != nil {
			return mine, fmt.Errorf("verbs was asked for: %w", err)
		}
		p.log.Debug("probed verbs", "missing", err)
	}
	if allowed.Has(transport.TCP) {
		if err := tcp.CheckCongestion(config.TCPCongestion.Get(p.settings)); err != nil {
			return mine, err
		}
	}
	ips := []netip.Addr{oob.Loopback}
	if slices.ContainsFunc(p.cards, func(c card) bool { return c.machine != p.cards[p.rank].machine }) {
		var err error
		if ips, err = oob.OutsideIPs(config.TCPInterface.Get(p.settings)); err != nil {
			return mine, err
		}
	}
	listener, port, err := oob.ListenTCP(ips, config.TCPPorts.Get(p.settings))
	if err != nil {
		return mine, err
	}
	p.listeners = append(p.listeners, listener)
	mine.port = port
	mine.setIPs(ips)
	return mine, nil
}

func (p *Pool) address(rank int) oob.Address {
	address := oob.Address{Name: p.cards[rank].name, SameHost: p.SameHost(rank)}
	if p.netCards != nil {
		address.Port, address.IPs = p.netCards[rank].port, p.netCards[rank].addresses()
	}
	return address
}

// Route describes what could carry operations to a rank.
func (p *Pool) Route(rank int) transport.Route {
	available := p.terms.transports
	if p.netCards == nil || !p.netCards[rank].verbs || !p.netCards[p.rank].verbs {
		available = available.Without(transport.Verbs)
	}
	return transport.Route{Available: available, SameHost: p.SameHost(rank), MustRevoke: p.Survives()}
}

// Survives reports whether this rank outlives the loss of a peer: peer_failure=report.
func (p *Pool) Survives() bool { return p.terms.policy == config.FailureReport }

// SameHost reports whether the rank can share memory with this one.
func (p *Pool) SameHost(rank int) bool { return p.cards[rank].host == p.cards[p.rank].host }

// Host identifies a rank's host, the same way on every rank.
func (p *Pool) Host(rank int) uint64 { return p.cards[rank].host }

// DirectWithinHosts reports whether ranks of one host reach each other's segments by the direct path.
func (p *Pool) DirectWithinHosts() bool { return p.terms.direct }

// Direct reports whether the rank's segments are reached by the direct path.
func (p *Pool) Direct(rank int) bool { return rank == p.rank || p.terms.direct && p.SameHost(rank) }

// neighbours counts the ranks that share something with this one, itself included.
func (p *Pool) neighbours(what func(*card) uint64) int {
	n, mine := 0, what(&p.cards[p.rank])
	for i := range p.cards {
		if what(&p.cards[i]) == mine {
			n++
		}
	}
	return n
}
