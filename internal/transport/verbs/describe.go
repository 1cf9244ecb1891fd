//go:build cgo

package verbs

import (
	"fmt"

	"github.com/farside/farside/internal/transport"
)

func (d *driver) describePort() string {
	p := &d.port
	text := fmt.Sprintf("%s port %d, %s, %g Gb/s, MTU %d, service level %d",
		p.device, p.number, p.network(), p.Gbps, 128<<p.MTU, d.class.ServiceLevel)
	if p.Ethernet {
		return fmt.Sprintf("%s, traffic class %d, GID %d %v", text, d.class.TrafficClass, p.gid.Index, p.gid.Addr.Unmap())
	}
	return fmt.Sprintf("%s, partition %#x, LID %d", text, d.pkey, p.LID)
}

// Describe implements [transport.Describer].
func (d *driver) Describe(rank int) transport.Description {
	p := &d.port
	about := transport.Description{Device: d.describePort(), Why: p.why}
	note := func(bites bool, remedy, what string, args ...any) {
		if bites {
			about.Limits = append(about.Limits, transport.Limit{What: fmt.Sprintf(what, args...), Remedy: remedy})
		}
	}
	limit, limited := lockLimit()
	note(limited, "raise it with `ulimit -l unlimited`, wherever the ranks are started",
		"a rank may lock %d KiB, of which it uses %d, and memory beyond that is reached without RDMA", limit>>10, lockedBytes.Load()>>10)

	d.budget.mu.Lock()
	pairs, refusal := d.budget.limit, d.budget.refusal
	d.budget.mu.Unlock()
	note(refusal != nil, "see what holds the device's queue pairs with `rdma resource show`, or run fewer ranks on each host",
		"the device has refused a queue pair, so the rank closes one to make another: %v", refusal)
	note(pairs < d.env.Size-1 || refusal == nil && d.budget.evictions.Load() > 0, "raise verbs.queue_pairs, or run fewer ranks on each host",
		"a rank holds at most %d queue pairs, and reconnects if it talks to more peers than that (%d times so far)", pairs, d.budget.evictions.Load())

	mtu := p.MTU
	d.linking.Lock()
	l := d.links[rank]
	d.linking.Unlock()
	if l != nil {
		l.mu.Lock()
		if l.peer.Version != 0 {
			mtu = min(mtu, l.peer.MTU)
		}
		l.mu.Unlock()
	}
	note(p.Ethernet && mtu < p.MaxMTU, "give the interfaces and the switches an MTU of 4200 or more",
		"packets carry %d bytes, and the device could take %d", 128<<mtu, 128<<p.MaxMTU)
	note(p.Ethernet && !p.gid.RoCEv2, "choose a RoCE v2 entry with verbs.gid", "RoCE v1 crosses no router, and has no congestion control")
	note(d.pkey&fullMember == 0, "have the subnet manager make the port a full member, or choose another partition with verbs.pkey",
		"the port is a limited member of the partition %#x, and reaches only full ones", d.pkey)
	note(p.distance > localDistance, fmt.Sprintf("bind the ranks that communicate most to NUMA node %d", p.node),
		"the device is on another NUMA node than this rank's CPUs")
	return about
}
