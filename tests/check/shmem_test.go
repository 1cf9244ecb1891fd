package check

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

func checked(t *testing.T, words ...string) []string {
	t.Helper()
	return append([]string{farside(t), "run", "--timeout", "1m", "--check", "-n", "2"}, words...)
}

func TestOpenSHMEMRaces(t *testing.T) {
	for _, level := range []string{"-O0", "-O2"} {
		t.Run(level, func(t *testing.T) {
			program := compile(t, []string{farside(t), "cc", "--check", level}, "shmem.c")
			output := findsEachCase(t, "shmem.c", checked(t, program)...)
			for _, name := range []string{"contested", "loaded", "shmem_long_put_nbi", "shmem_float_atomic_set"} {
				assert.Contains(t, output, name)
			}
			if !testing.Short() {
				findsEachCase(t, "shmem.c", checked(t, "--set", "transports=tcp", program)...)
			}
			assert.Empty(t, scratch.Succeed(t, farside(t), "run", "--timeout", "1m", "-n", "2", program, "racy").Output(), "without the checker")
		})
	}
}

func TestAProgramThatWasNotCompiledForChecking(t *testing.T) {
	program := compile(t, []string{farside(t), "cc"}, "shmem.c")
	r := scratch.Run(t, checked(t, program, "racy")...)
	assert.Len(t, reportsOf(t, r), 2, "only the races between two calls:\n%s", r.Output())
	assert.Regexp(t, `two_puts\+0x[0-9a-f]+ in program`, r.Output())
	assert.Contains(t, r.Output(), "contested")
}

func TestCompilingAndLinkingApart(t *testing.T) {
	object, program := compile(t, []string{farside(t), "cc", "--check", "-c"}, "overloads.cpp"), filepath.Join(t.TempDir(), "linked")
	scratch.Succeed(t, farside(t), "c++", "--check", "-o", program, object)
	assert.NotContains(t, scratch.Succeed(t, "readelf", "-d", program).Output(), "libtsan")

	reports := reportsOf(t, scratch.Run(t, checked(t, program)...))
	require.Len(t, reports, 1)
	assert.Contains(t, reports[0], markedLines(t, "overloads.cpp")["overload"][0])
	assert.Contains(t, reports[0], " contested")
}
