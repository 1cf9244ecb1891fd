package check

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/testing/scratch"
)

func TestMain(m *testing.M) { scratch.Main(m) }

// setEnvironment moves every cache but Go's own to the scratch directory, and has conda-forge's wrappers use Debian's compiler.
var setEnvironment = sync.OnceValue(func() error {
	return errors.Join(scratch.MoveCaches(), os.Setenv("MPICH_CC", "gcc"), os.Setenv("OMPI_CC", "gcc"))
})

func farside(t *testing.T) string {
	t.Helper()
	rig.OnRequest(t, "check")
	require.NoError(t, setEnvironment())
	return scratch.Build(t, "cmd/farside")
}

// compile builds a file of testdata, which must draw no warning.
func compile(t *testing.T, compiler []string, file string, flags ...string) (program string) {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("testdata", file))
	require.NoError(t, err)
	program = filepath.Join(t.TempDir(), "program")
	scratch.Succeed(t, slices.Concat(compiler, []string{"-Wall", "-Wextra", "-Werror", "-o", program, source}, flags)...)
	return program
}

var mark = regexp.MustCompile(`// race: (\w+)$`)

// markedLines returns, for each case in a file of testdata, the lines that its report must name.
func markedLines(t *testing.T, file string) map[string][]string {
	t.Helper()
	source, err := os.ReadFile(filepath.Join("testdata", file))
	require.NoError(t, err)
	cases := map[string][]string{}
	for i, line := range strings.Split(string(source), "\n") {
		if m := mark.FindStringSubmatch(line); m != nil {
			cases[m[1]] = append(cases[m[1]], fmt.Sprintf("%s:%d", file, i+1))
		}
	}
	require.NotEmpty(t, cases)
	return cases
}

var place = regexp.MustCompile(`\w+\.(c|cpp):\d+`)

// reportsOf returns each report in a job's output, which must have failed with the checker's status.
func reportsOf(t *testing.T, r scratch.Result) []string {
	t.Helper()
	require.Equal(t, 66, r.Status, r.Output())
	return strings.Split(r.Output(), "farside: race")[1:]
}

// findsEachCase runs every case of a file in both forms. Each racy one must give one report, which names its lines.
func findsEachCase(t *testing.T, file string, command ...string) (output string) {
	t.Helper()
	assert.NotContains(t, scratch.Succeed(t, append(slices.Clone(command), "mended")...).Output(), "race")

	r, cases := scratch.Run(t, append(slices.Clone(command), "racy")...), markedLines(t, file)
	reports := reportsOf(t, r)
	for name, lines := range cases {
		assert.True(t, slices.ContainsFunc(reports, func(report string) bool {
			named := place.FindAllString(report, -1)
			return !slices.ContainsFunc(lines, func(line string) bool { return !slices.Contains(named, line) })
		}), "no report of %s, at %v, in:\n%s", name, lines, r.Output())
	}
	assert.Len(t, reports, len(cases), r.Output())
	return r.Output()
}
