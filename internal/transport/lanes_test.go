package transport_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/internal/transport"
)

func TestLanesAreChosenByAbility(t *testing.T) {
	const shm, cma, tcp, verbs = transport.Shm, transport.CMA, transport.TCP, transport.Verbs
	all, only := transport.Named(nil), func(names ...string) transport.Set { return transport.Named(names) }
	for name, c := range map[string]struct {
		route transport.Route
		want  transport.Lanes
	}{
		"one host":              {transport.Route{Available: all, SameHost: true}, transport.Lanes{Short: shm, Bulk: cma, ZeroCopy: true}},
		"one host, report":      {transport.Route{Available: all, SameHost: true, MustRevoke: true}, transport.Lanes{Short: shm, Bulk: shm}},
		"verbs can revoke":      {transport.Route{Available: all, MustRevoke: true}, transport.Lanes{Short: verbs, Bulk: verbs, ZeroCopy: true}},
		"a pipeline need not":   {transport.Route{Available: all.Without(verbs), MustRevoke: true}, transport.Lanes{Short: tcp, Bulk: tcp}},
		"forced tcp":            {transport.Route{Available: only("tcp"), SameHost: true}, transport.Lanes{Short: tcp, Bulk: tcp}},
		"shm stays on the host": {transport.Route{Available: only("shm")}, transport.Lanes{}},
		"verbs within the host": {transport.Route{Available: only("verbs"), SameHost: true}, transport.Lanes{Short: verbs, Bulk: verbs, ZeroCopy: true}},
	} {
		assert.Equal(t, c.want, c.route.Choose(), name)
	}
	report := transport.Route{Available: all, SameHost: true, MustRevoke: true}
	assert.Contains(t, report.Reason(cma), "cannot revoke")
	assert.Equal(t, "carries short messages and bulk data, as a pipeline", report.Reason(shm))
}
