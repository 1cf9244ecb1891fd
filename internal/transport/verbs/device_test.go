//go:build cgo

package verbs

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/fakeverbs"
)

func TestRanksSpreadOverTheBestPorts(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{
		{Name: "eth0", IP: "192.0.2.1"}, {Name: "mlx4_0", Slow: true}, {Name: "mlx5_0"}, {Name: "mlx5_1"}, {Name: "smi0"},
	}})
	p := openRanks(t, 4)
	var chosen []string
	for _, d := range p.drivers {
		chosen = append(chosen, d.port.device)
	}
	require.Equal(t, []string{"mlx5_0", "mlx5_1", "mlx5_1", "mlx5_0"}, chosen)
	x, y := p.connect()
	p.carry(newFlow(x, y, 100))
	require.Equal(t, "InfiniBand comes before Ethernet; none is faster; the host's ranks take 2 such ports in turn", p.a.Describe(1).Why)
	require.Equal(t, "mlx5_0 port 1, InfiniBand, 100 Gb/s, MTU 4096, service level 0, partition 0xffff, LID 3", p.a.Describe(1).Device)
	require.Equal(t, 1, fakeverbs.Count().ForkInits)
}

func TestARankTakesThePortNearestToItsCPUs(t *testing.T) {
	nodes := t.TempDir()
	for node, files := range map[int][2]string{0: {"0-3,16", "10 12 32"}, 1: {"4-7", "12 10 32"}, 10: {"8", "32 32 10"}} {
		directory := filepath.Join(nodes, fmt.Sprint("node", node))
		require.NoError(t, os.Mkdir(directory, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(directory, "cpulist"), []byte(files[0]+"\n"), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(directory, "distance"), []byte(files[1]+"\n"), 0o600))
	}
	fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{
		{Name: "a", Sysfs: map[string]string{"device/numa_node": "10"}}, {Name: "b", Sysfs: map[string]string{"device/numa_node": "0"}},
	}})
	for cpu, want := range map[int]string{2: "b 10", 16: "b 10", 5: "b 12", 8: "a 10"} {
		var cpus unix.CPUSet
		cpus.Set(cpu)
		for localRank := range 2 {
			p, err := findPort(selector{gid: -1, localRank: localRank, distance: distanceFrom(nodes, &cpus)})
			require.NoError(t, err)
			require.Equal(t, want, fmt.Sprint(p.device, " ", p.distance), "CPU %d", cpu)
		}
	}
}

func TestRoCEv2IsFoundWithFewQueries(t *testing.T) {
	for old, most := range map[bool]int{false: 2, true: 80} {
		fakeverbs.Install(t, fakeverbs.Host{OldLibrary: old, Devices: []fakeverbs.Device{{Name: "a", IP: "192.0.2.1"}, {Name: "b", IP: "192.0.2.2"}}})
		p, err := findPort(selector{gid: -1})
		require.NoError(t, err)
		require.Equal(t, gid(3, "192.0.2.1", true), p.gid)
		require.LessOrEqual(t, fakeverbs.Count().GIDQueries, most)
	}
}

func TestPacketsTravelInTheChosenClass(t *testing.T) {
	roce, partitioned := fakeverbs.Device{Name: "a", IP: "192.0.2.1"}, fakeverbs.Device{Name: "a", PKeys: []uint16{0x7fff, 0, 0x8005, 0x8006}}
	administered := roce
	administered.Sysfs = map[string]string{"tc/1/traffic_class": "Global tclass=160"}
	for name, c := range map[string]struct {
		device   fakeverbs.Device
		settings []string
		want     [3]int // traffic class, service level, index of the partition key
	}{
		"RoCE":              {roce, nil, [3]int{106, 0, 0}},
		"the port's class":  {administered, nil, [3]int{160, 0, 0}},
		"set":               {administered, []string{"verbs.traffic_class=0", "verbs.service_level=3"}, [3]int{0, 3, 0}},
		"full membership":   {partitioned, nil, [3]int{0, 0, 2}},
		"a named partition": {partitioned, []string{"verbs.pkey=0x8006", "verbs.service_level=15"}, [3]int{0, 15, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{c.device}})
			openRanks(t, 2, c.settings...).connect()
			got := fakeverbs.Count()
			require.Equal(t, c.want, [3]int{got.TrafficClass, got.ServiceLevel, got.PKeyIndex})
		})
	}
	t.Run("limited members", func(t *testing.T) {
		fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{partitioned}})
		p := openRanks(t, 2, "verbs.pkey=0xffff")
		_, _, err := p.dial(0, 1)
		require.ErrorContains(t, err, "the partition keys 0x7fff and 0x7fff do not let the two ports talk")
		require.Contains(t, limitsOf(p.a), "limited member")
	})
	_, _, err := choosePKey(1, func(int) uint16 { return 0xffff }, 9)
	require.ErrorContains(t, err, "not in the partition 0x9")
}

// A plain mapping is to the cache what malloc's memory is.
func TestUnwatchedMemoryIsNotRegisteredForEachPut(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 2)
	x, _ := p.connect()
	mem, at, _ := expose(t, p.b, maxTransfer+2)
	src, err := unix.Mmap(-1, 0, maxTransfer, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(src)) }()
	copy(src, noise(len(src)))
	before := fakeverbs.Count().Registrations
	for _, n := range []int{minCached, minCached, 1 << 20} {
		require.True(t, p.roundTrip(x, src[:n], src[2<<20:][:n], mem, at))
	}
	require.Equal(t, before, fakeverbs.Count().Registrations)
	require.False(t, p.write(x, src, at), "a transfer this long is worth registering")
	require.NoError(t, p.finish(x))
}

func TestDialFindsABlockedFabricAndFreesBothEnds(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{{Name: "a"}, {Name: "b", Fabric: 1}}})
	p := openRanks(t, 2, "peer_timeout=400ms")
	_, _, err := p.dial(0, 1)
	require.ErrorContains(t, err, "the fabric does not reach it")
	_, _, err = p.dial(1, 0)
	require.ErrorContains(t, err, "the peer got no answer")
	for _, d := range p.drivers {
		d.await(func() bool { return len(*d.budget.held.Load()) == 0 })
	}
}
