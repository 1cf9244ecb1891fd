package capi

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

func TestEveryWayOfLinkingAndLoading(t *testing.T) {
	t.Parallel()
	command, dir := farside(t), t.TempDir()
	query := func(part string) string {
		return strings.TrimSpace(scratch.Succeed(t, command, "cc", "--showme:"+part).Stdout)
	}
	lib, layer, host := query("libdirs"), source(t, "layer.c"), source(t, "host.c")
	at := func(name string) string { return filepath.Join(dir, name) }
	scratch.Succeed(t, command, "cc", "-shared", "-fPIC", layer, "-o", at("liblayer.so"))
	scratch.Succeed(t, command, "cc", "-shared", "-fPIC", "-DEAGER", layer, "-o", at("libeager.so"))
	scratch.Succeed(t, "cc", "-shared", "-fPIC", source(t, "late.c"), "-o", at("liblate.so"))
	// This one does not say that it needs the library, so its constructor may run before the library's.
	scratch.Succeed(t, "cc", "-shared", "-fPIC", "-DEAGER", "-I"+query("incdirs"), layer, "-o", at("libunderlinked.so"))

	for name, way := range map[string]struct{ flags, opens, env string }{
		"linked":                   {flags: "-llayer -lfarside"},
		"after libc":               {flags: "-llayer -lc -lfarside"},
		"through a library":        {flags: "-llayer -Wl,-z,lazy"},
		"with read-only slots":     {flags: "-llayer -fno-plt -Wl,-z,relro,-z,now"},
		"without PIE":              {flags: "-llayer -fno-pie -no-pie"},
		"preloaded":                {flags: "-llayer", env: "LD_PRELOAD=" + filepath.Join(lib, "libfarside.so")},
		"started by a constructor": {flags: "-leager"},
		"started before loaded":    {flags: "-lfarside -lunderlinked"},
		"dlopen":                   {flags: "-DOPEN=RTLD_LAZY", opens: "liblayer.so"},
		"dlopen global":            {flags: "-DOPEN=RTLD_NOW|RTLD_GLOBAL", opens: "liblayer.so"},
		"dlopen deep":              {flags: "-DOPEN=RTLD_NOW|RTLD_DEEPBIND", opens: "liblayer.so"},
		"started inside dlopen":    {flags: "-DOPEN=RTLD_NOW", opens: "libeager.so"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := filepath.Join(t.TempDir(), "host")
			scratch.Succeed(t, append([]string{
				"cc", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program, host,
				"-L" + dir, "-L" + lib, "-Wl,--no-as-needed,-rpath," + dir + ":" + lib, "-ldl",
			}, strings.Fields(way.flags)...)...)
			p := placement{hosts: []int{2, 1}, env: strings.Fields(way.env)}
			p.pass(t, program, at(way.opens))
		})
	}
}

func TestTheProcessStaysTheProgramsOwn(t *testing.T) {
	t.Parallel()
	program := compile(t, "process.c")
	for _, what := range []string{
		"loading", "environment", "fork_first", "replace_descriptors", "own_signal_stack", "dispositions", "child_signal", "timer_slack",
		"exit_main_last", "exit_main_early", "exit_main_before_init", "exit_other_thread",
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			pair.pass(t, program, what)
		})
	}
	t.Run("closed_stdin", func(t *testing.T) {
		pair.pass(t, "sh", "-c", `exec "$0" closed_stdin <&-`, program)
	})
	t.Run("descriptor_limit", func(t *testing.T) {
		require.Equal(t, "ok\nok\nok\n", scratch.Succeed(t, limited("-Sn 256", direct.command(t, program, "descriptor_limit"))...).Stdout)
	})
	t.Run("lines outlive a crash", func(t *testing.T) {
		r := scratch.Run(t, pair.command(t, program, "crash")...)
		require.Contains(t, r.Stderr, "SIGKILL")
		require.Equal(t, 2, strings.Count(r.Stdout, "before init\n"))
		require.Contains(t, r.Stdout, "PE 1 got here\n")
	})
}

// limited runs a command under each of the comma-separated settings of ulimit, in KiB.
func limited(limits string, command []string) []string {
	return append([]string{"bash", "-ec", "ulimit " + strings.ReplaceAll(limits, ",", "; ulimit ") + `; exec "$@"`, "bash"}, command...)
}

func TestJobsFitInsideTheLimitsOfBatchSystems(t *testing.T) {
	t.Parallel()
	program, hello := compile(t, "process.c"), scratch.Build(t, "examples/hello")
	for _, limits := range []string{"-f 100000", "-v 2000000", "-v 3000000,-d 3000000,-s 3000000"} { // the last is Grid Engine's h_vmem
		t.Run(limits, func(t *testing.T) {
			t.Parallel()
			for _, p := range []placement{direct, tcp} {
				require.Equal(t, "ok\nok\nok\n", scratch.Succeed(t, limited(limits, p.command(t, program, "plain"))...).Stdout)
				scratch.Succeed(t, limited(limits, p.command(t, hello))...)
			}
		})
	}
	t.Run("variables that are larger than a file may be", func(t *testing.T) {
		large := compile(t, "process.c", "-DBALLAST=(200<<20)")
		r := scratch.Succeed(t, limited("-f 100000", placement{hosts: []int{2}, settings: []string{"log=warn"}}.command(t, large, "plain"))...)
		require.Contains(t, r.Stderr, "larger than ulimit -f")
	})
	t.Run("too little is named", func(t *testing.T) {
		r := scratch.Run(t, limited("-f 1", pair.command(t, program, "plain"))...)
		require.Equal(t, 1, r.Status, r.Stderr)
		require.Contains(t, r.Stderr, "ulimit -f is 1024 bytes")
	})
}

func TestVariablesOfDifferentExecutablesDrawOneWarning(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"sha1", "none"} {
		t.Run("build-id="+id, func(t *testing.T) {
			t.Parallel()
			build := func(role int) string { return compile(t, "mpmd.c", fmt.Sprint("-DROLE=", role), "-Wl,--build-id="+id) }
			one, copied, other := build(1), build(1), build(2)
			stderr := func(second, what string) string {
				return scratch.Succeed(t, farside(t), "run", "--timeout", "2m", "-n", "1", one, what, ":", "-n", "1", second, what).Stderr
			}
			require.Empty(t, stderr(copied, "variable"))
			require.Empty(t, stderr(other, "heap"))
			for what, routine := range map[string]string{"variable": "shmem_long_atomic_add", "constant": "shmem_long_g", "lock": "shmem_set_lock"} {
				require.Regexp(t, oneLine(routine+" on PE 0: PE 1 runs a different executable"), stderr(other, what))
			}
		})
	}
}
