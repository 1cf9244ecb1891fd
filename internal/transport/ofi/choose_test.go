package ofi

import (
	"io/fs"
	"net/netip"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/transport/ofi/fi"
)

func TestOnlyDevicesThatVerbsDoesNotServeAreWorthLoadingTheLibrary(t *testing.T) {
	host := func(driver string) fstest.MapFS {
		return fstest.MapFS{"class/infiniband/rdmap0s6/device/driver": {Mode: fs.ModeSymlink, Data: []byte("../../bus/pci/drivers/" + driver)}}
	}
	assert.True(t, hasHardware(host("efa")))
	assert.True(t, hasHardware(host("hfi1")))
	assert.True(t, hasHardware(fstest.MapFS{"class/cxi/cxi0/uevent": {}}))
	assert.False(t, hasHardware(host("mlx5_core")))
	assert.False(t, hasHardware(fstest.MapFS{"class/infiniband/rxe0/uevent": {}}))
	assert.False(t, hasHardware(fstest.MapFS{}))
}

func TestTheChoiceOfProvider(t *testing.T) {
	choose := func(auto bool, providers ...string) string {
		var all []fi.Info
		for _, p := range providers {
			all = append(all, fi.Info{Provider: p})
		}
		found, err := chooseProvider(all, "", auto)
		if err != nil {
			return err.Error()
		}
		return found[len(found)-1].Provider
	}
	assert.Equal(t, "cxi", choose(true, "verbs;ofi_rxm", "cxi", "tcp"))
	assert.Equal(t, "efa", choose(false, "efa;ofi_rxd", "efa", "tcp"))
	assert.Equal(t, "verbs;ofi_rxm", choose(false, "verbs;ofi_rxm", "tcp"))
	for _, provider := range []string{"verbs;ofi_rxm", "psm3", "tcp", "sockets"} {
		assert.Contains(t, choose(true, provider), "only with transports=ofi")
	}
	t.Setenv("FI_PROVIDER", "^tcp")
	_, err := chooseProvider(nil, "tcp", false)
	assert.ErrorContains(t, err, `ofi.provider is "tcp"; FI_PROVIDER is "^tcp"`)
}

func TestTheChoiceOfDomain(t *testing.T) {
	ip := func(domain, address string) fi.Info {
		return fi.Info{Provider: "tcp", Domain: domain, IP: netip.MustParseAddr(address)}
	}
	interfaces := []fi.Info{ip("lo", "::1"), ip("eth1", "fe80::1"), ip("eth0", "2001:db8::1"), ip("eth0", "192.0.2.1"), ip("lo", "127.0.0.1")}
	devices := []fi.Info{{Domain: "cxi0"}, {Domain: "cxi0"}, {Domain: "cxi1"}}
	for _, c := range []struct {
		entries []fi.Info
		at      place
		want    int
	}{
		{interfaces, place{oneMachine: true, localRank: 1}, 4},
		{interfaces, place{localRank: 1}, 3},
		{interfaces, place{domains: "eth0, eth1", localRank: 3}, 1},
		{devices, place{localRank: 1}, 2},
		{devices, place{localRank: 2, oneMachine: true}, 0},
	} {
		got, why, err := chooseDomain(c.entries, c.at)
		require.NoError(t, err)
		assert.Equal(t, c.entries[c.want], got, c.at)
		assert.NotEmpty(t, why)
	}
	_, _, err := chooseDomain(interfaces, place{domains: "ib0"})
	assert.EqualError(t, err, `ofi.domain has "ib0", but the domains of tcp are eth0, eth1, lo`)
}

func TestRMAIsGivenUpOnlyWhereLibfabricsCacheCouldBeStale(t *testing.T) {
	pinning := fi.Info{Mode: fi.Allocated | fi.ProviderKey}
	assert.True(t, mayBeStale(fi.Library{MayCache: true}, pinning))
	assert.False(t, mayBeStale(fi.Library{MayCache: true}, fi.Info{}))
	assert.False(t, mayBeStale(fi.Library{}, pinning))
}
