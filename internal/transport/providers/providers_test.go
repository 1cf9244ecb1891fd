package providers_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/providers"
)

func offered(t *testing.T, transports string) (table transport.Table) {
	settings, err := config.Load([]config.Assignment{{Key: "transports", Value: transports}}, nil)
	require.NoError(t, err)
	for lane, p := range providers.All() {
		table[lane] = p.Offer(settings)
	}
	return table
}

func lane(name string) transport.Lane {
	return transport.Lane(slices.IndexFunc(providers.All(), func(p transport.Provider) bool { return p.Name() == name }))
}

func TestLanesAreChosenByAbility(t *testing.T) {
	shm, cma, tcp, verbs := lane("shm"), lane("cma"), lane("tcp"), lane("verbs")
	all, rdma := offered(t, "shm,verbs,tcp"), transport.Lanes{Short: verbs, Bulk: verbs, Offload: transport.RMA}
	ofi, both := lane("ofi"), offered(t, "auto")
	for name, c := range map[string]struct {
		route transport.Route
		want  transport.Lanes
	}{
		"one host":              {transport.Route{Table: all, SameHost: true}, transport.Lanes{Short: shm, Bulk: cma, Offload: transport.CrossMemory}},
		"one host, report":      {transport.Route{Table: all, SameHost: true, MustRevoke: true}, transport.Lanes{Short: shm, Bulk: shm}},
		"verbs can revoke":      {transport.Route{Table: all, MustRevoke: true}, rdma},
		"a pipeline need not":   {transport.Route{Table: all.Common(offered(t, "shm,tcp")), MustRevoke: true}, transport.Lanes{Short: tcp, Bulk: tcp}},
		"forced tcp":            {transport.Route{Table: offered(t, "tcp"), SameHost: true}, transport.Lanes{Short: tcp, Bulk: tcp}},
		"shm stays on the host": {transport.Route{Table: offered(t, "shm")}, transport.Lanes{Short: transport.NoLane, Bulk: transport.NoLane}},
		"ofi before verbs":      {transport.Route{Table: both.Common(both)}, transport.Lanes{Short: ofi, Bulk: ofi, Offload: transport.RMA}},
		"ofi cannot revoke":     {transport.Route{Table: both.Common(both), MustRevoke: true}, transport.Lanes{Short: ofi, Bulk: ofi}},
		"its keys are ofi's":    {transport.Route{Table: both.Common(all)}, transport.Lanes{Short: verbs, Bulk: verbs}},
		"verbs within the host": {transport.Route{Table: offered(t, "verbs"), SameHost: true}, rdma},
	} {
		assert.Equal(t, c.want, c.route.Choose(), name)
	}
	report := transport.Route{Table: all, SameHost: true, MustRevoke: true}
	assert.Contains(t, report.Reason(providers.All(), cma), "cannot revoke")
	assert.Equal(t, "carries short messages and bulk data, as a pipeline", report.Reason(providers.All(), shm))
	assert.Equal(t, "slower than shm", report.Reason(providers.All(), tcp))
}
