package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/job/oob"
)

// Whatever a peer publishes is refused with a reason, or else is safe to use.
func FuzzCards(f *testing.F) {
	mine := card{version: wire.Version, terms: terms{policy: config.FailureReport}}
	f.Add(apply.BytesOf(&mine), apply.BytesOf(&netCard{verbs: true, port: 1, count: 2}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		p := &Pool{size: 2, terms: mine.terms, cards: []card{mine, {}}, netCards: make([]netCard, 2)}
		copy(apply.BytesOf(&p.cards[1]), first)
		copy(apply.BytesOf(&p.netCards[1]), second)
		if err := checkCards(p.cards); err != nil {
			require.ErrorContains(t, err, "wire version")
			return
		}
		if err := checkTerms(p.cards); err != nil {
			require.ErrorContains(t, err, "ranks 0 and 1 differ")
			return
		}
		require.LessOrEqual(t, len(p.address(1).IPs), oob.MaxIPs)
		require.LessOrEqual(t, len(p.cards[1].hostName()), len(mine.label))
		require.Zero(t, p.Route(1).Choose(), "it chose a transport that nobody offered")
	})
}
