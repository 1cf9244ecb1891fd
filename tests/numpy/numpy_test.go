package numpy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

const python = "/usr/bin/python3" // Debian's, for which python3-numpy is installed

type record struct {
	Alive    bool
	Größe    float64
	Position [2]float32
	Spin     struct{ HalfTurns int16 }
}

// A checker loads a file that NumPy wrote, compares each element with its formula, and saves the array again.
type checker func(t testing.TB, world *shmem.Team, from, to string)

func holding[T comparable](value func(i int) T) checker {
	return func(t testing.TB, world *shmem.Team, from, to string) {
		a, err := pgas.LoadArray[T](world, from)
		require.NoError(t, err)
		shape, n := a.Shape(), 1
		for _, length := range shape {
			n *= length
		}
		got := make([]T, n)
		require.NoError(t, a.Get(got, pgas.Box{Lo: make([]int, len(shape)), Hi: shape}))
		for i := range got {
			if got[i] != value(i) {
				t.Fatalf("%s: element %d is %v, not %v", from, i, got[i], value(i))
			}
		}
		require.NoError(t, a.Save(to))
		require.NoError(t, a.Close())
	}
}

func number[T shmem.Real](i int) T { return T(i*259 - 5) }

func makeRecord(i int) record {
	return record{i%3 == 1, float64(i) / 2, [2]float32{0, float32(i)}, struct{ HalfTurns int16 }{int16(-i)}}
}

var checkers = map[string]checker{
	"int8": holding(number[int8]), "int16": holding(number[int16]), "int32": holding(number[int32]), "int64": holding(number[int]),
	"uint8": holding(number[uint8]), "uint16": holding(number[uint16]), "uint32": holding(number[uint32]), "uint64": holding(number[uint64]),
	"float32": holding(number[float32]), "float64": holding(number[float64]), "record": holding(makeRecord), "aligned": holding(makeRecord),
	"bool":       holding(func(i int) bool { return i%3 == 1 }),
	"complex64":  holding(func(i int) complex64 { return complex(float32(i), float32(-2*i)) }),
	"complex128": holding(func(i int) complex128 { return complex(float64(i), float64(-2*i)) }),
}

func peer(t *testing.T, verb, dir string) string {
	out, err := exec.CommandContext(t.Context(), python, "-W", "ignore", "testdata/peer.py", verb, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestNumPyWritesWhatWeReadAndReadsWhatWeWrite(t *testing.T) {
	rig.Need(t, "numpy", exec.CommandContext(t.Context(), python, "-c", "import numpy").Run())
	theirs, ours := t.TempDir(), t.TempDir()
	peer(t, "write", theirs)
	files, err := os.ReadDir(theirs)
	require.NoError(t, err)
	require.Greater(t, len(files), len(checkers))
	teams.InProcess(t, 3, func(t testing.TB, world *shmem.Team) {
		for _, file := range files {
			element, _, _ := strings.Cut(file.Name(), "-")
			checkers[element](t, world, filepath.Join(theirs, file.Name()), filepath.Join(ours, file.Name()))
		}
	})
	require.Equal(t, fmt.Sprintln(len(files)), peer(t, "check", ours))
}
