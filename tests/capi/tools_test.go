package capi

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

const makefile = `.PHONY: all
all: a.o b.o c.o d.o profile
%.o: $(SOURCE)
	$(CC) -Werror -c -o $@ $<
profile: a.o
	$(CC) -o $@ $<
`

// build runs a parallel make, which hands CC on to everything that it starts.
func build(t *testing.T, cc string, env ...string) (program, stderr string) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Makefile"), []byte(makefile), 0o644))
	r := scratch.Succeed(t, append(env, "make", "-j4", "-C", dir, "CC="+cc, "SOURCE="+source(t, "profile.c"))...)
	return filepath.Join(dir, "profile"), r.Stderr
}

func TestParallelMakeBuildsTheLibraryOnce(t *testing.T) {
	program, stderr := build(t, farside(t)+" cc", "XDG_CACHE_HOME="+t.TempDir())
	require.Equal(t, 1, strings.Count(stderr, "building the C library"), stderr)
	direct.pass(t, program)
}

func TestInstall(t *testing.T) {
	command, staged, prefix := farside(t), filepath.Join(t.TempDir(), "staged"), filepath.Join(t.TempDir(), "moved")
	scratch.Succeed(t, command, "install", "--prefix", staged)
	require.NoError(t, os.Rename(staged, prefix))
	cache := t.TempDir()
	env := []string{"XDG_CACHE_HOME=" + cache, "PATH=" + prefix + "/bin:/usr/bin:/bin", "PKG_CONFIG_PATH=" + prefix + "/lib/pkgconfig"}
	shell := func(script string, args ...string) string {
		return scratch.Succeed(t, append(append(env[:3:3], "sh", "-ec", script, "sh"), args...)...).Stdout
	}

	program, _ := build(t, "oshcc", env...)
	require.Equal(t, "ok\nok\n", shell(`oshrun -np 2 "$1"`, program))
	require.Equal(t, "ok\n", shell(`oshc++ -c -o "$2.o" "$1"; oshc++ -o "$2" "$2.o"; "$2"`, source(t, "overloads.cpp"), program))
	require.Equal(t, "ok\n", shell(`cc -o "$2" "$1" $(pkg-config --cflags --libs farside); "$2"`, source(t, "profile.c"), program))
	require.Equal(t, "-I"+prefix+"/include -pthread\n", shell("oshcc --showme:compile"))
	require.Equal(t, "ok\n", shell(`$(oshcc -show "$1" -o "$2"); "$2"`, source(t, "profile.c"), program))
	require.Equal(t, "ok\nok\n", shell(`for name in sma oshmem; do cc -o "$2" "$1" -I$(oshcc --showme:incdirs) -L$(oshcc --showme:libdirs) -l$name
		LD_LIBRARY_PATH=$(oshcc --showme:libdirs) "$2"; done`, source(t, "profile.c"), program))
	require.Contains(t, shell("oshcc --showme:version"), "Farside, OpenSHMEM 1.6")
	require.NoDirExists(t, filepath.Join(cache, "farside", "c"))
}

func TestCompilerFailuresComeThrough(t *testing.T) {
	command, path := farside(t), filepath.Join(t.TempDir(), "wrong.c")
	const wrongType = "#include <shmem.h>\nvoid f(shmem_ctx_t ctx, float *p) { shmem_atomic_add(ctx, p, 1, 0); }\n"
	require.NoError(t, os.WriteFile(path, []byte(wrongType), 0o644))
	r := scratch.Run(t, command, "cc", "-fsyntax-only", path)
	require.Equal(t, 1, r.Status)
	require.Contains(t, r.Stderr, "farside_no_routine_for_this_type")
}

func TestTheLibraryHasEveryDeclaredRoutine(t *testing.T) {
	command, path := farside(t), filepath.Join(t.TempDir(), "all.c")
	const includes = "#include <pshmem.h>\n#include <shmemx.h>\n"
	require.NoError(t, os.WriteFile(path, []byte(includes), 0o644))
	names := regexp.MustCompile(`\b(p?(shmemx?_\w+|start_pes|_my_pe|_num_pes|shm?(alloc|emalign|realloc|free)))[(;]`).
		FindAllStringSubmatch(scratch.Succeed(t, command, "cc", "-E", path).Stdout, -1)
	require.Greater(t, len(names), 3000)
	program := includes + "void *all[] = {\n"
	for _, name := range names {
		if !strings.HasSuffix(name[1], "_t") {
			program += name[1] + ",\n"
		}
	}
	require.NoError(t, os.WriteFile(path, []byte(program+"};\nint main(void) { return 0; }\n"), 0o644))
	scratch.Succeed(t, command, "cc", "-o", path+".out", path)
}
