package pgas_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var background = context.Background()

func openMap[K comparable, V any](t testing.TB, team *shmem.Team, merge func(old, v V) V) *pgas.Map[K, V] {
	m, err := pgas.NewMap[K](team, merge)
	require.NoError(t, err)
	return m
}

func plus(old, v int64) int64 { return old + v }

// requireHolds is collective. It checks that the map has just those entries, each on one PE.
func requireHolds[K comparable, V any](t testing.TB, team *shmem.Team, m *pgas.Map[K, V], want map[K]V) {
	t.Helper()
	local := 0
	for k, v := range m.Local() {
		if wanted, ok := want[k]; !ok || !reflect.DeepEqual(wanted, v) {
			t.Fatalf("key %v has %v, and should have %v (%t)", k, v, wanted, ok)
		}
		local++
	}
	require.Equal(t, len(want), shmem.ReduceValue(team, local, shmem.Sum), "the number of entries")
}
