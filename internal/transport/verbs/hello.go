//go:build cgo

package verbs

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const helloVersion = 2

// A hello is what each end of a link tells the other of a new queue pair.
type hello struct {
	Version          uint8
	Ethernet, RoCEv2 bool
	NeedsGRH         bool
	MTU, ReadsIn     uint8
	LID, PKey        uint16
	GID              [16]byte
	QP, PSN          uint32
	MaxMessage       uint32
	Probe            transport.RemoteAddr // a byte that may be read at any time
	Epoch            uint32
	Received         uint64 // messages, over the earlier queue pairs
	Revoked          revokedKeys
}

func (h hello) valid() bool {
	return h.Version == helloVersion && h.ReadsIn > 0 && h.MaxMessage >= bufferSize
}

func (h hello) network() string { return network(h.Ethernet, h.RoCEv2, netip.AddrFrom16(h.GID)) }

// network names the kind of fabric. Ports of different kinds cannot reach each other.
func network(ethernet, v2 bool, gid netip.Addr) string {
	version, family := "RoCE v1", "IPv6"
	if v2 {
		version = "RoCE v2"
	}
	if gid.Is4In6() {
		family = "IPv4"
	}
	if !ethernet {
		return linkLayer(false)
	}
	return version + " over " + family
}

func (d *driver) greeting(qp ibv.QP) hello {
	return hello{
		Version: helloVersion, Ethernet: d.port.Ethernet, RoCEv2: d.port.gid.RoCEv2, NeedsGRH: d.port.NeedsGRH,
		MTU: d.port.MTU, ReadsIn: uint8(min(d.device.ReadsIn, maxReads)), LID: d.port.LID, PKey: d.pkey, GID: d.port.gid.Addr.As16(),
		// A fresh packet number keeps out stragglers that were meant for an earlier queue pair.
		QP: qp.Number, PSN: rand.Uint32N(1 << 24), MaxMessage: d.port.MaxMessage,
		Probe: transport.RemoteAddr{Addr: sys.Address(d.probe.bytes), Key: uint64(d.probe.RemoteKey)}, Revoked: d.memory.lastRevoked(),
	}
}

// route fills in the part of a path that the two greetings decide.
func route(own, peer hello) (ibv.Path, error) {
	if own.network() != peer.network() {
		return ibv.Path{}, fmt.Errorf("this port is on %s and the peer's on %s: set verbs.device or verbs.gid",
			own.network(), peer.network())
	}
	if (own.PKey^peer.PKey)&^fullMember != 0 || (own.PKey|peer.PKey)&fullMember == 0 {
		return ibv.Path{}, fmt.Errorf("the partition keys %#x and %#x do not let the two ports talk: set verbs.pkey", own.PKey, peer.PKey)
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
// outlasts every outage that the heartbeats do. A try is also what a lost packet costs if the watchdog's probes
// do not get through, so it is no longer than it must be.
func ackTimeout(peerTimeout time.Duration) uint8 {
	const unit, shortest, longest = 4096 * time.Nanosecond, 14, 31
	code := uint8(shortest)
	for code < longest && (ibv.Tries-1)*unit<<code < peerTimeout {
		code++
	}
	return code
}
