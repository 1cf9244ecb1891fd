package pgas_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

type stock struct {
	count int32
	sizes []float64
}

func inventory(n int) map[string]stock {
	entries := map[string]stock{}
	for i := range n {
		entries[fmt.Sprint("item ", i)] = stock{int32(n - i), []float64{0.5, float64(i)}[:i%3]}
	}
	return entries
}

func filledMap[K comparable, V any](t testing.TB, team *shmem.Team, entries map[K]V) *pgas.Map[K, V] {
	m := openMap[K, V](t, team, nil)
	for k, v := range entries {
		if team.MyPE() == 0 {
			m.Set(k, v)
		}
	}
	return m
}

func requireLoads[K comparable, V any](t testing.TB, team *shmem.Team, dir string, want map[K]V) {
	t.Helper()
	var zero K
	m := filledMap(t, team, map[K]V{zero: *new(V)}) // which the load replaces
	require.NoError(t, m.Load(background, dir))
	requireHolds(t, team, m, want)
	require.NoError(t, m.Close())
}

func TestASavedMapLoadsOnAnyNumberOfPEs(t *testing.T) {
	entries := inventory(7000)
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		dir := filepath.Join(launchtest.TempDir(t), "a new", "directory")
		m := filledMap(t, world, entries)
		require.NoError(t, m.Save(background, dir))
		require.NoError(t, m.Close())

		pair, err := world.SplitStrided(2, -1, 2)
		require.NoError(t, err)
		if pair != nil {
			requireLoads(t, pair, dir, entries)
			few := filledMap(t, pair, inventory(1))
			require.NoError(t, few.Save(background, dir))
			require.NoError(t, few.Close())
		}
		world.Barrier()
		requireLoads(t, world, dir, inventory(1))
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, left, 2, "the earlier save is gone")

		pointers := map[int]*struct{ Name string }{1: {"one"}, 2: nil}
		require.NoError(t, filledMap(t, world, pointers).Save(background, dir))
		requireLoads(t, world, dir, pointers)
		require.NoError(t, filledMap(t, world, inventory(0)).Save(background, dir))
		requireLoads(t, world, dir, inventory(0))
	})
}

// testdata/map-format-1 is inventory(10), as two PEs saved it.
func TestFormat1StillLoads(t *testing.T) {
	teams.InProcess(t, 3, func(t testing.TB, world *shmem.Team) {
		requireLoads(t, world, "testdata/map-format-1", inventory(10))
	})
}

func TestADamagedSaveFailsOnEveryPE(t *testing.T) {
	dir := t.TempDir()
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		require.NoError(t, filledMap(t, world, inventory(6)).Save(background, dir))
		m := filledMap(t, world, inventory(2))
		parts, err := filepath.Glob(filepath.Join(dir, "farside-parts-*", "*"))
		require.NoError(t, err)
		manifest := filepath.Join(dir, "farside-map.json")
		read := func(path string) []byte {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			return content
		}
		refuses := func(path string, content []byte, why string) {
			t.Helper()
			whole := read(path)
			if world.Barrier(); world.MyPE() == 0 {
				require.NoError(t, os.WriteFile(path, content, 0o600))
			}
			require.ErrorContains(t, m.Load(background, dir), why)
			if world.MyPE() == 0 {
				require.NoError(t, os.WriteFile(path, whole, 0o600))
			}
			requireHolds(t, world, m, inventory(2))
		}
		part, text := read(parts[1]), string(read(manifest))
		for i := range part {
			flipped := slices.Clone(part)
			flipped[i] ^= 0x80
			refuses(parts[1], flipped, parts[1]+": the block at byte 0: the file is damaged")
		}
		refuses(parts[1], part[:len(part)-1], "the file is damaged: it has")
		refuses(parts[1], nil, "the file is damaged: it has 0 bytes")
		refuses(parts[1], read(parts[0]), "the file is damaged")
		refuses(manifest, nil, "farside-map.json: the file is damaged")
		refuses(manifest, []byte(text[:len(text)/2]), "the file is damaged")
		refuses(manifest, []byte(strings.Replace(text, `"bytes": `, `"bytes": 99999999`, 1)), "its checksum does not match")
		refuses(manifest, []byte(`{"version": 2, "parts": "new"}`), "it has format 2, and this version of Farside reads only format 1")

		err = openMap[string, int](t, world, nil).Load(background, dir)
		require.ErrorIs(t, err, shmem.ErrMismatch)
		require.ErrorContains(t, err, "it holds a map from string to struct{count int32; sizes []float64}, not from string to int")
		require.ErrorIs(t, m.Load(background, filepath.Join(dir, "nothing")), fs.ErrNotExist)
		require.ErrorIs(t, m.Load(background, fmt.Sprint(dir, world.MyPE())), shmem.ErrMismatch)
		require.ErrorIs(t, m.Save(background, ""), shmem.ErrArgument)
		require.ErrorContains(t, m.Save(background, manifest), "not a directory")
		ctx, cancel := context.WithCancel(background)
		cancel()
		require.ErrorIs(t, m.Save([]context.Context{background, ctx}[world.MyPE()], dir), context.Canceled)
		requireLoads(t, world, dir, inventory(6))
	})
}

func TestAFailedWriteLeavesTheEarlierSave(t *testing.T) {
	launchtest.Run(t, 2, teams.InWorld(func(t testing.TB, world *shmem.Team) {
		dir := launchtest.TempDir(t)
		require.NoError(t, filledMap(t, world, inventory(5)).Save(background, dir))
		big := filledMap(t, world, inventory(3000))
		require.NoError(t, big.Sync(background))
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		if world.MyPE() == 1 { // whose disk is as good as full
			signal.Ignore(syscall.SIGXFSZ)
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: limit.Max}))
		}
		err := big.Save(background, dir)
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.ErrorContains(t, err, "PE 1: write "+dir)
		requireLoads(t, world, dir, inventory(5))
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, left, 2)
	}))
}

// A fuse kills the process that encodes it, once that is lit.
type fuse struct{ n *byte }

var fuseLit bool

func (f fuse) MarshalBinary() ([]byte, error) {
	if fuseLit {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	return []byte{*f.n}, nil
}

func (f *fuse) UnmarshalBinary(b []byte) error {
	f.n = new(b[0])
	return nil
}

func TestAKillLeavesTheEarlierSave(t *testing.T) {
	fuses := func(n byte) map[int]fuse {
		entries := map[int]fuse{}
		for k := range 20 {
			entries[k] = fuse{&n}
		}
		return entries
	}
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		pool, err := wpool.Open(wpool.WithGroup(g))
		require.NoError(t, err)
		world, err := shmem.Init(wpool.WithPool(pool))
		require.NoError(t, err)
		dir := launchtest.TempDir(t)
		require.NoError(t, filledMap(t, world, fuses(1)).Save(background, dir))
		m := filledMap(t, world, fuses(2))
		require.NoError(t, m.Sync(background))
		fuseLit = world.MyPE() == 1
		require.ErrorIs(t, m.Save(background, dir), wpool.ErrPeerLost)

		alone, err := world.Sub([]int{0})
		require.NoError(t, err)
		requireLoads(t, alone, dir, fuses(1))
		require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
		require.NoError(t, pool.Close())
	}, launchtest.Set("peer_failure", "report"))
}
