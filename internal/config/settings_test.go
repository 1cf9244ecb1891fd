package config

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(t testing.TB, code []Assignment, environ ...string) *Settings {
	t.Helper()
	s, err := Load(code, environ)
	require.NoError(t, err)
	return s
}

func TestDefaults(t *testing.T) {
	s := load(t, nil)
	assert.Nil(t, Transports.Get(s))
	assert.Equal(t, ThreadMultiple, Threads.Get(s))
	assert.Equal(t, FailureAbort, PeerFailure.Get(s))
	assert.Equal(t, 30*time.Second, PeerTimeout.Get(s))
	assert.Equal(t, int64(256<<10), ShmQueue.Get(s))
	assert.Equal(t, PortRange{}, TCPPorts.Get(s))
	assert.Equal(t, -1, VerbsGID.Get(s))
	assert.True(t, Agent.Get(s))
	assert.Empty(t, s.Unused())
}

func TestEveryKeyHasItsOwnVariable(t *testing.T) {
	seen := map[string]bool{}
	for _, e := range load(t, nil).All() {
		assert.False(t, seen[e.Variable], e.Variable)
		assert.True(t, isSetting(e.Variable), e.Variable)
		seen[e.Variable] = true
	}
	assert.True(t, seen["FARSIDE_TCP_INTERFACE"] && seen["FARSIDE_PEER_FAILURE"])
}

func TestPrecedence(t *testing.T) {
	s := load(t, []Assignment{{"workers", "9"}, {"workers", "1"}},
		FlagEnv([]Assignment{{"workers", "2"}, {"verbs.port", "2"}}),
		"FARSIDE_WORKERS=3", "FARSIDE_VERBS_PORT=3", "FARSIDE_VERBS_GID=3", "FARSIDE_AGENT_PROCS=",
		"FARSIDE_RANK=1", "FARSIDE_SIZE=2", "FARSIDE_JOB_X=y", "FARSIDE_TEST_RIGS=z", "PATH=/bin", "odd")
	sources := map[string]Source{}
	for _, e := range s.All() {
		sources[e.Name] = e.Source
	}
	for key, want := range map[Key[int]]struct {
		value  int
		source Source
	}{Workers: {1, FromCode}, VerbsPort: {2, FromFlag}, VerbsGID: {3, FromEnvironment}, AgentProcs: {2, FromDefault}} {
		assert.Equal(t, want.value, key.Get(s), key.Name())
		assert.Equal(t, want.source, sources[key.Name()], key.Name())
	}
}

func TestValues(t *testing.T) {
	s := load(t, []Assignment{
		{"transports", "TCP, shm,tcp"}, {"threads", "Funneled"}, {"agent", "off"}, {"peer_timeout", "0"},
		{"peer_failure", "report"}, {"tcp.ports", "5000-5100"}, {"tcp.interface", "fd00::/8"},
	})
	assert.Equal(t, []string{"tcp", "shm"}, Transports.Get(s))
	assert.Equal(t, "funneled", Threads.Get(s).String())
	assert.False(t, Agent.Get(s))
	assert.Zero(t, PeerTimeout.Get(s))
	assert.Equal(t, FailureReport, PeerFailure.Get(s))
	assert.Equal(t, PortRange{5000, 5100}, TCPPorts.Get(s))
	assert.Equal(t, PortRange{80, 80}, TCPPorts.Get(load(t, nil, "FARSIDE_TCP_PORTS=80")))
}

func TestBadValuesNameTheKey(t *testing.T) {
	for _, bad := range []string{
		"transports=", "transports=shm,", "transports=auto,tcp", "transports=ib", "threads=many", "workers=65", "workers=-1",
		"agent=maybe", "coalesce=5", "coalesce=-1s", "wait.recheck=0", "shm.queue=15K", "shm.queue=65M", "heap.max=lots",
		"tcp.ports=9-8", "tcp.ports=0", "tcp.ports=1-65536", "tcp.interface=10.0.0.0/33", "trace=a\x00b", "log",
	} {
		_, err := Parse(bad)
		key, _, _ := strings.Cut(bad, "=")
		assert.ErrorContains(t, err, key, bad)
	}
	_, err := Load([]Assignment{{"log", "info"}}, []string{"FARSIDE_LOG=loud"})
	assert.EqualError(t, err, `FARSIDE_LOG: setting log: bad value "loud": want off, error, warn, info or debug`)
	_, err = Load(nil, []string{"FARSIDE_JOB_SET=log=info"})
	assert.ErrorContains(t, err, "FARSIDE_JOB_SET is damaged")
}

func TestNearestName(t *testing.T) {
	for typed, meant := range map[string]string{
		"transport": "transports", "tcp_interface": "tcp.interface", "interface": "tcp.interface", "lgo": "log",
		"peer-timeout": "peer_timeout", "FARSIDE_SHM_CMA": "shm.cma", "stat": "stats", "Workers": "workers",
	} {
		assert.ErrorContains(t, Check(Assignment{typed, "1"}), "the nearest is "+meant+" ", typed)
	}
	_, err := Load(nil, []string{"FARSIDE_TCP_PORT=1"})
	assert.ErrorContains(t, err, "the nearest is FARSIDE_TCP_PORTS ")
	assert.Less(t, len(Check(Assignment{strings.Repeat("x", 1<<20), ""}).Error()), 200)
}

func TestUnused(t *testing.T) {
	s := load(t, []Assignment{{"verbs.device", "mlx5_0"}, {"workers", "1"}})
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() { Workers.Get(s) })
	}
	readers.Wait()
	s.All()
	assert.NoError(t, s.Conflict([]Assignment{{"verbs.device", "mlx5_0"}}))
	assert.Equal(t, []string{"verbs.device"}, s.Unused())
}

func TestConflict(t *testing.T) {
	s := load(t, nil, "FARSIDE_SHM_QUEUE=1M", "FARSIDE_TRANSPORTS=shm,tcp")
	assert.NoError(t, s.Conflict([]Assignment{{"shm.queue", "2M"}, {"shm.queue", "1024k"}, {"transports", "shm, tcp"}, {"agent", "1"}}))
	assert.EqualError(t, s.Conflict([]Assignment{{"shm.queue", "2M"}}), `setting shm.queue: cannot change to "2M": the open pool has "1M" (environment)`)
	assert.Error(t, s.Conflict([]Assignment{{"agent", "false"}}))
	assert.ErrorContains(t, s.Conflict([]Assignment{{"agnet", "1"}}), "unknown setting")
}

func TestLogger(t *testing.T) {
	assert.False(t, Logger(load(t, nil), nil, 0).Enabled(t.Context(), slog.LevelError))
	warn := Logger(load(t, nil, "FARSIDE_LOG=warn"), nil, 0)
	assert.True(t, warn.Enabled(t.Context(), slog.LevelWarn))
	assert.False(t, warn.Enabled(t.Context(), slog.LevelInfo))

	var out bytes.Buffer
	Logger(load(t, nil), slog.New(slog.NewTextHandler(&out, nil)), 3).With("component", "tcp").Info("hello")
	assert.Contains(t, out.String(), "msg=hello rank=3 component=tcp")
}

// FuzzSettings checks that no input panics, and that what Parse accepts reaches a rank unchanged.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{"trace=a \"b\"\n$(c)=\xff", "shm.queue=.5m", "tcp.ports=1-2", "transports=shm,tcp", "x", `"log=info" "`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		_, _ = Load(nil, []string{envPrefix + input})
		_, _ = Load(nil, []string{flagVariable + "=" + input})
		a, err := Parse(input)
		if err != nil {
			return
		}
		s := load(t, nil, FlagEnv([]Assignment{a, a}))
		require.NoError(t, s.Conflict([]Assignment{a}))
		require.Equal(t, []string{a.Key}, s.Unused())
	})
}
