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
		addresses, network := []address{mine, {}}, make([]networkAddress, 2)
		_, _ = binary.Decode(first, binary.LittleEndian, &addresses[1])
		n, _ := binary.Decode(second, binary.LittleEndian, &network[1])
		if err := checkVersions(addresses); err != nil {
			require.ErrorContains(t, err, "wire version")
			return
		}
		if err := checkJobWide(addresses); err != nil {
			require.ErrorContains(t, err, "ranks 0 and 1 differ")
			return
		}
		j := &Job{size: 2}
		if err := j.setDirectory(compile(2, func(rank int) listing { return listing{&addresses[rank], &network[rank], second[n:]} })); err != nil {
			require.ErrorIs(t, err, errDirectory)
			return
		}
		require.Len(t, j.DriverAddress(1, 1), int(network[1].DriverBytes[1]))
		require.LessOrEqual(t, len(j.channelAddress(1).IPs), oob.MaxIPs)
		require.LessOrEqual(t, len(j.HostName(1)), len(mine.HostName))
		require.Equal(t, transport.NoLane, j.Route(1).Choose().Short, "it chose a transport that this rank lacks")
	})
}
