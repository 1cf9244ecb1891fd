package pgas_test

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

func arrayOf[T any](t testing.TB, team *shmem.Team, shape []int, values []T, opts ...pgas.Option) *pgas.Array[T] {
	a := openArray[T](t, team, shape, opts...)
	if team.MyPE() == team.NPEs()-1 {
		require.NoError(t, a.Put(whole(shape...), values)) // which Save must complete
	}
	return a
}

func requireFileHolds[T comparable](t testing.TB, team *shmem.Team, path string, shape []int, want []T, opts ...pgas.Option) {
	t.Helper()
	a, err := pgas.LoadArray[T](team, path, opts...)
	require.NoError(t, err)
	require.Equal(t, shape, a.Shape(), path)
	got := make([]T, len(want))
	require.NoError(t, a.Get(got, whole(shape...)))
	require.True(t, slices.Equal(want, got), "%s of shape %v has %v", path, shape, got[:min(len(got), 100)])
	require.NoError(t, a.Close())
}

func counting(n int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i - 2)
	}
	return values
}

// onFirstPE runs f between two barriers.
func onFirstPE(team *shmem.Team, f func()) {
	if team.Barrier(); team.MyPE() == 0 {
		f()
	}
	team.Barrier()
}

func TestArrayLoadsInAnyLayoutOnAnyNumberOfPEs(t *testing.T) {
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		path, random := filepath.Join(launchtest.TempDir(t), "a.npy"), rand.New(rand.NewPCG(1, 17))
		pair, err := world.SplitStrided(1, 1, 2)
		require.NoError(t, err)
		for range 6 {
			shape := drawShape(random)
			saved, _ := drawLayout(random, shape, 3)
			loaded, _ := drawLayout(random, shape, 2)
			values := counting(elementsIn(whole(shape...)))
			a := arrayOf(t, world, shape, values, append(saved, pgas.Ghosts(slices.Repeat([]int{1}, len(shape))...))...)
			require.NoError(t, a.Save(path))
			if pair != nil {
				requireFileHolds(t, pair, path, shape, values, loaded...)
			}
			require.NoError(t, a.Close())
		}
	})
}

// NumPy 1.24 wrote both samples.
func TestArraySampleFiles(t *testing.T) {
	teams.InProcess(t, 5, func(t testing.TB, world *shmem.Team) {
		halves := make([]float64, 24)
		for i := range halves {
			halves[i] = float64(i) / 2
		}
		requireFileHolds(t, world, "testdata/fortran-big-endian.npy", []int{2, 3, 4}, halves)
		requireFileHolds(t, world, "testdata/array-v1.npy", []int{2, 3}, counting(6))

		path := filepath.Join(launchtest.TempDir(t), "a.npy")
		require.NoError(t, arrayOf(t, world, []int{2, 3}, counting(6)).Save(path))
		require.Equal(t, contentsOf(t, "testdata/array-v1.npy"), contentsOf(t, path))
	})
}

func contentsOf(t testing.TB, path string) []byte {
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	return contents
}

func TestABadArrayFileFailsOnEveryPE(t *testing.T) {
	teams.InProcess(t, 3, func(t testing.TB, world *shmem.Team) {
		dir, good := launchtest.TempDir(t), contentsOf(t, "testdata/array-v1.npy")
		path := filepath.Join(dir, "a.npy")
		_, err := pgas.LoadArray[int32](world, path)
		require.ErrorIs(t, err, fs.ErrNotExist)
		_, err = pgas.LoadArray[int32](world, dir)
		require.ErrorContains(t, err, "not a regular file")
		_, err = pgas.LoadArray[float32](world, "testdata/array-v1.npy")
		require.ErrorContains(t, err, "array-v1.npy: the file holds int32 ('<i4') in the shape (2, 3), not float32")
		_, err = pgas.LoadArray[int32](world, []string{"testdata/array-v1.npy", path}[world.MyPE()/2])
		require.ErrorContains(t, err, "PE 2: open "+path)
		for _, c := range []struct {
			contents []byte
			want     string
		}{
			{good[:len(good)-1], "needs 24 bytes of elements, and it has 23"},
			{good[:50], "cut short"},
			{nil, "cut short"},
			{bytes.Replace(good, []byte("(2, 3)"), []byte("(1, 3)"), 1), "needs 12 bytes of elements, but it has 24"},
			{bytes.Replace(good, []byte("(2, 3), }         "), []byte("(2000000000, 3), }"), 1), "needs 24000000000 bytes"},
			{[]byte("1,2,3\n4,5,6\n"), "not in NumPy's .npy format"},
		} {
			onFirstPE(world, func() { require.NoError(t, os.WriteFile(path, c.contents, 0o600)) })
			_, err := pgas.LoadArray[int32](world, path)
			require.ErrorContains(t, err, c.want)
		}
	})
}

func TestAFileThatIsReplacedAsThePEsOpenItIsNotMixed(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		dir, err := filepath.EvalSymlinks(launchtest.TempDir(t))
		require.NoError(t, err)
		path, contents := filepath.Join(dir, "a.npy"), contentsOf(t, "testdata/array-v1.npy")
		onFirstPE(world, func() { require.NoError(t, os.WriteFile(path, contents, 0o600)) })
		if world.MyPE() == 1 {
			require.Eventually(t, func() bool {
				descriptors, _ := filepath.Glob("/proc/self/fd/*")
				return slices.ContainsFunc(descriptors, func(fd string) bool { file, _ := os.Readlink(fd); return file == path })
			}, time.Minute, time.Millisecond, "PE 0 opens it")
			require.NoError(t, os.WriteFile(path+".new", contents, 0o600))
			require.NoError(t, os.Rename(path+".new", path))
		}
		_, err = pgas.LoadArray[int32](world, path)
		require.ErrorContains(t, err, "was replaced or removed while the PEs were opening it")
	})
}

func TestSavingAnArrayKeepsLinksAndPermissions(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		dir := launchtest.TempDir(t)
		path, link, a := filepath.Join(dir, "a.npy"), filepath.Join(dir, "latest"), arrayOf(t, world, []int{5}, counting(5))
		onFirstPE(world, func() { require.NoError(t, os.Symlink("a.npy", link)) })
		require.NoError(t, a.Save(link))
		onFirstPE(world, func() { require.NoError(t, os.Chmod(path, 0o440)) })
		require.NoError(t, arrayOf(t, world, []int{7}, counting(7)).Save(link))
		requireFileHolds(t, world, path, []int{7}, counting(7))
		info, err := os.Lstat(path)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o440), info.Mode())

		require.ErrorContains(t, a.Save(dir), "not a regular file")
		require.ErrorIs(t, a.Save(filepath.Join(dir, "absent", "a.npy")), fs.ErrNotExist)
		require.ErrorIs(t, a.Save([]string{path, link}[world.MyPE()]), shmem.ErrMismatch)
	})
}

// A limit on the size of one rank's files fails its writes part of the way, as a full disk does.
func TestAnArraySaveThatCannotBeWrittenLeavesTheEarlierOne(t *testing.T) {
	launchtest.Run(t, 2, teams.InWorld(func(t testing.TB, world *shmem.Team) {
		dir := launchtest.TempDir(t)
		path, large := filepath.Join(dir, "a.npy"), arrayOf(t, world, []int{1 << 16}, counting(1<<16))
		require.NoError(t, arrayOf(t, world, []int{5}, counting(5)).Save(path))
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		if world.MyPE() == 1 {
			signal.Ignore(syscall.SIGXFSZ)
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 200_000, Max: limit.Max}))
		}
		err := large.Save(path)
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.ErrorContains(t, err, "PE 1: saving "+path)
		require.ErrorContains(t, err, "file too large")
		requireFileHolds(t, world, path, []int{5}, counting(5))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, 1, "the draft is left")
	}))
}
