package job

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/transport"
)

func TestAnAddressKeepsTheFormThatEveryVersionKnows(t *testing.T) {
	encoded := Encode(address{Version: 0x0201})
	require.Len(t, encoded, 128)
	require.Equal(t, []byte{1, 2}, encoded[:2])
}

// Whatever a peer publishes is refused with a reason, or else is safe to use.
func FuzzAddresses(f *testing.F) {
	mine := address{Version: Version}
	f.Add(Encode(mine), Encode(networkAddress{Port: 1, IPCount: 200, Abilities: transport.Table{transport.Messages}}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		j := &Job{size: 2, addresses: []address{mine, {}}, network: make([]networkAddress, 2)}
		_, _ = binary.Decode(first, binary.LittleEndian, &j.addresses[1])
		_, _ = binary.Decode(second, binary.LittleEndian, &j.network[1])
		if err := checkVersions(j.addresses); err != nil {
			require.ErrorContains(t, err, "wire version")
			return
		}
		if err := checkJobWide(j.addresses); err != nil {
			require.ErrorContains(t, err, "ranks 0 and 1 differ")
			return
		}
		require.LessOrEqual(t, len(j.channelAddress(1).IPs), oob.MaxIPs)
		require.LessOrEqual(t, len(j.HostName(1)), len(mine.HostName))
		require.Equal(t, transport.NoLane, j.Route(1).Choose().Short, "it chose a transport that this rank lacks")
	})
}
