//go:build cgo

package verbs

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

func gid(index int, addr string, v2 bool) ibv.GID {
	return ibv.GID{Index: index, Addr: netip.AddrFrom16(netip.MustParseAddr(addr).As16()), RoCEv2: v2}
}

func TestChoosingAPort(t *testing.T) {
	ports := []port{
		{device: "a", number: 1, Port: ibv.Port{State: 1}, gids: []ibv.GID{gid(0, "fe80::1", false)}},
		{device: "b", number: 1, Port: ibv.Port{State: ibv.PortActive, Ethernet: true}, gids: []ibv.GID{
			gid(0, "fe80::2", false), gid(1, "fe80::2", true), gid(2, "2001:db8::2", true),
			gid(4, "192.0.2.2", false), gid(5, "169.254.0.2", true), gid(7, "192.0.2.2", true),
		}},
		{device: "c", number: 1, unfit: errors.New("it is broken")},
		{device: "c", number: 2, Port: ibv.Port{State: ibv.PortActive}, gids: []ibv.GID{gid(0, "fe80::3", false)}},
	}
	for want, w := range map[[2]int]selector{{3, 0}: {gid: -1}, {1, 7}: {port: 1, gid: -1}, {1, 2}: {device: "b", gid: 2}} {
		p, err := choose(ports, w)
		require.NoError(t, err)
		assert.Equal(t, ports[want[0]].device, p.device, "%+v", w)
		assert.Equal(t, want[1], p.gid.Index, "%+v", w)
	}
	for reason, w := range map[string]selector{
		"a port 1: it is down":        {device: "a", gid: -1},
		"b port 1: it has no GID 3":   {device: "b", gid: 3},
		"c port 1: it is broken":      {device: "c", port: 1, gid: -1},
		"c port 2: verbs.port is 9":   {port: 9, gid: -1},
		`b port 1: verbs.device is "`: {device: "z", gid: -1},
	} {
		_, err := choose(ports, w)
		assert.ErrorIs(t, err, ErrUnavailable)
		assert.ErrorContains(t, err, reason)
	}
	assert.Equal(t, "b port 1: active, Ethernet, GID 7 ::ffff:192.0.2.2", ports[1].describe().String())
}

func TestRouting(t *testing.T) {
	at := func(addr string, h hello) hello {
		h.GID, h.PKey = gid(0, addr, false).Addr.As16(), defaultKey
		return h
	}
	own := at("fe80::1", hello{MTU: 5, ReadsIn: 16})
	path, err := route(own, at("fe80::2", hello{LID: 9, MTU: 3, ReadsIn: 4}))
	require.NoError(t, err)
	assert.Equal(t, []int{9, 3, 16, 4}, []int{int(path.LID), int(path.MTU), int(path.ReadsIn), int(path.ReadsOut)})
	assert.False(t, path.Global, "one subnet is reached by LID")

	for _, peer := range []hello{at("fec0::2", hello{}), at("fe80::2", hello{NeedsGRH: true})} {
		path, err = route(own, peer)
		require.NoError(t, err)
		assert.True(t, path.Global)
	}

	roce := hello{Ethernet: true, RoCEv2: true}
	_, err = route(own, at("192.0.2.1", roce))
	assert.ErrorContains(t, err, "on InfiniBand and the peer's on RoCE v2 over IPv4")
	_, err = route(at("2001:db8::1", roce), at("192.0.2.1", roce))
	assert.ErrorContains(t, err, "over IPv6")
}

func FuzzRequests(f *testing.F) {
	own := hello{Version: helloVersion, MTU: 5, ReadsIn: 1, MaxMessage: 1 << 30, PKey: defaultKey}
	f.Add(encode(askConnect, own))
	f.Fuzz(func(t *testing.T, b []byte) {
		var peer, again hello
		if _, err := decode(b, &peer); err != nil || !peer.valid() {
			return
		}
		_, err := decode(encode(askConnect, peer), &again)
		require.NoError(t, err)
		require.Equal(t, peer, again)
		if path, err := route(own, peer); err == nil {
			require.True(t, path.MTU <= own.MTU && path.ReadsOut > 0)
		}
	})
}

func TestRequestsAreChecked(t *testing.T) {
	p := newPair(t)
	good := encode(askConnect, hello{Version: helloVersion, ReadsIn: 1, MaxMessage: 1 << 30})
	for _, bad := range [][]byte{
		nil, good[:len(good)-1], append(good, 0), encode(askConnect, hello{Version: helloVersion}),
		encode(askOpen, uint32(0)), encode(ask(99), parting{}),
	} {
		_, _, err := p.b.Answer(0, bad)
		assert.ErrorContains(t, err, "malformed")
	}
}

func TestRetriesOutlastThePeerTimeout(t *testing.T) {
	for patience, code := range map[time.Duration]uint8{time.Minute: 22, 1000 * time.Hour: 31, 30 * time.Second: 21, 3 * time.Second: 17, time.Millisecond: 14} {
		assert.Equal(t, code, ackTimeout(patience), "%v", patience)
	}
}
