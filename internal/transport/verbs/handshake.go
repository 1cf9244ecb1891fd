//go:build cgo

package verbs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const helloVersion = 1

// A hello is what each end of a connection tells the other.
type hello struct {
	Version          uint8
	Ethernet, RoCEv2 bool
	NeedsGRH         bool
	MTU, ReadsIn     uint8
	LID              uint16
	GID              [16]byte
	QP, PSN          uint32
	MaxMessage       uint32
	Probe            transport.RemoteAddr // a byte that may be read at any time
}

func (h hello) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, h) // it fails only for a type without a fixed size
	return b
}

func decodeHello(b []byte) (hello, error) {
	var h hello
	n, err := binary.Decode(b, binary.LittleEndian, &h)
	if err != nil || n != len(b) || h.Version != helloVersion || h.ReadsIn == 0 || h.MaxMessage < bufferSize {
		return hello{}, errors.New("the peer's greeting is malformed, or from another version of Farside")
	}
	return h, nil
}

// network names the kind of fabric. Ports of different kinds cannot reach each other.
func (h hello) network() string {
	version, family := "RoCE v1", "IPv6"
	if h.RoCEv2 {
		version = "RoCE v2"
	}
	if netip.AddrFrom16(h.GID).Is4In6() {
		family = "IPv4"
	}
	if !h.Ethernet {
		return linkLayer(false)
	}
	return version + " over " + family
}

func (d *driver) greeting(qp ibv.QP) hello {
	return hello{
		Version: helloVersion, Ethernet: d.port.Ethernet, RoCEv2: d.port.gid.RoCEv2, NeedsGRH: d.port.NeedsGRH,
		MTU: d.port.MTU, ReadsIn: uint8(min(d.device.ReadsIn, maxReads)), LID: d.port.LID, GID: d.port.gid.Addr.As16(),
		// A fresh packet number keeps out stragglers that were meant for an earlier queue pair.
		QP: qp.Number, PSN: rand.Uint32N(1 << 24), MaxMessage: d.port.MaxMessage,
		Probe: transport.RemoteAddr{Addr: sys.Address(d.probe.bytes), Key: uint64(d.probe.RemoteKey)},
	}
}

// route fills in the part of a path that the two greetings decide.
func route(own, peer hello) (ibv.Path, error) {
	if own.network() != peer.network() {
		return ibv.Path{}, fmt.Errorf("this port is on %s and the peer's on %s: set verbs.device or verbs.gid",
			own.network(), peer.network())
	}
	otherSubnet := [8]byte(own.GID[:8]) != [8]byte(peer.GID[:8])
	path := ibv.Path{
		MTU: min(own.MTU, peer.MTU), LID: peer.LID, GID: peer.GID,
		Global: own.Ethernet || own.NeedsGRH || peer.NeedsGRH || otherSubnet,
		PeerQP: peer.QP, SendPSN: own.PSN, PeerPSN: peer.PSN, ReadsIn: own.ReadsIn, ReadsOut: peer.ReadsIn,
	}
	if own.RoCEv2 {
		// The label picks the UDP source port, which spreads connections over a fabric's paths.
		path.FlowLabel = (own.PSN ^ peer.PSN) & (1<<20 - 1)
	}
	return path, nil
}

// ackTimeout returns the code for the shortest try with which the last one begins after peerTimeout, so that the device
// outlasts every outage that the heartbeats do. A try is also what a lost packet costs if none follows it.
// So it is no longer than it must be, and a peerTimeout of 0, which no code could cover, counts as a minute.
func ackTimeout(peerTimeout time.Duration) uint8 {
	const unit, shortest, longest = 4096 * time.Nanosecond, 14, 31
	if peerTimeout == 0 {
		peerTimeout = time.Minute
	}
	code := uint8(shortest)
	for code < longest && (ibv.Tries-1)*unit<<code < peerTimeout {
		code++
	}
	return code
}

// Dial implements [transport.ExchangeDriver].
func (d *driver) Dial(ctx context.Context, rank int, exchange transport.Exchange) (transport.Conn, error) {
	if ctx.Err() != nil {
		return nil, d.blame(rank, context.Cause(ctx))
	}
	c, err := d.newConn(rank, dialerCredits())
	if err != nil {
		return nil, d.blame(rank, err)
	}
	own := d.greeting(c.qp)
	reply, err := exchange(own.encode())
	if err == nil {
		err = c.connect(own, reply)
	}
	if err != nil {
		c.abandon(err)
		return nil, d.blame(rank, err)
	}
	return c, nil
}

// Answer implements [transport.ExchangeDriver].
func (d *driver) Answer(rank int, offer []byte) (transport.Conn, []byte, error) {
	c, err := d.newConn(rank, answererCredits())
	if err != nil {
		return nil, nil, d.blame(rank, err)
	}
	own := d.greeting(c.qp)
	if err := c.connect(own, offer); err != nil {
		c.abandon(err)
		return nil, nil, d.blame(rank, err)
	}
	return c, own.encode(), nil
}

func (c *conn) connect(own hello, theirs []byte) error {
	peer, err := decodeHello(theirs)
	if err != nil {
		return err
	}
	path, err := route(own, peer)
	if err != nil {
		return err
	}
	d := c.driver
	path.Port, path.SourceIndex, path.Timeout = d.port.number, d.port.gid.Index, d.timeout
	path.Access = d.remoteAccess()
	path.ReadsOut = uint8(min(int(path.ReadsOut), d.device.ReadsOut))

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.err != nil {
		return errClosed
	}
	if err := c.qp.Connect(path); err != nil {
		return fmt.Errorf("connecting to %v: %w", netip.AddrFrom16(peer.GID).Unmap(), err)
	}
	c.connected = true
	c.probe, c.maxTransfer = peer.Probe, int(min(own.MaxMessage, peer.MaxMessage, maxTransfer))
	c.sendControl()
	return errors.Unwrap(c.err) // the caller says whose it is
}
