package cbuild

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestCommand(t *testing.T) {
	t.Setenv("SHMEM_CC", "")
	t.Setenv("SHMEM_CXX", "ccache clang++")
	t.Setenv("CC", "oshcc")
	const compile, link = " -I/p/include -pthread ", " -L/p/lib -Xlinker -rpath -Xlinker /p/lib -lfarside -lm"
	for args, want := range map[string]string{
		"a.c -o a":        "cc" + compile + "a.c -o a" + link,
		"-c a.c":          "cc" + compile + "-c a.c",
		"-v":              "cc" + compile + "-v",
		"-DX=a.cpp a.o":   "cc" + compile + "-DX=a.cpp a.o" + link,
		"a.cpp":           "ccache clang++" + compile + "a.cpp" + link,
		"-lmain":          "cc" + compile + "-lmain" + link,
		"-I dir -v":       "cc" + compile + "-I dir -v",
		"-r a.o -o b.o":   "cc" + compile + "-r a.o -o b.o",
		"a.h":             "cc" + compile + "a.h",
		"a.c -o a.C":      "cc" + compile + "a.c -o a.C" + link,
		"a.o -Xlinker -E": "cc" + compile + "a.o -Xlinker -E" + link,
		"-static -c a.c":  "cc" + compile + "-static -c a.c",
	} {
		got, err := Prefix("/p").Command(strings.Fields(args), false)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(got, " "))
	}
	_, err := Prefix("/p").Command([]string{"-static", "a.c"}, false)
	require.ErrorIs(t, err, errStatic)
}

func TestOnlyTheLibrarysSourcesChangeTheFingerprint(t *testing.T) {
	tree := fstest.MapFS{"capi/a.c": {Data: []byte("1")}}
	key := func(name, text string) string {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
		key, err := fingerprint(tree)
		require.NoError(t, err)
		return key
	}
	first := key("capi/include/a.h", "1")
	require.Equal(t, first, key("capi/a_test.go", "1"))
	require.Equal(t, first, key("capi/testdata/b.c", "1"))
	require.NotEqual(t, first, key("capi/include/a.h", "2"))
}

func TestQueries(t *testing.T) {
	t.Setenv("SHMEM_CC", "")
	answer := func(p Prefix, args ...string) (string, error) {
		query, rest := TakeQuery(args)
		return p.Answer(query, rest, false)
	}
	const compile, link = "-I/p/include -pthread", "-L/p/lib -Xlinker -rpath -Xlinker /p/lib -lfarside -lm"
	for args, want := range map[string]string{
		"-show":              "cc " + compile + " " + link,
		"-link_info":         "cc " + compile + " " + link,
		"-c --showme show":   "cc " + compile + " -c show",
		"-compile-info":      "cc " + compile,
		"-show-compile-info": compile,
		"-showme:link a.c":   link,
		"--showme:command":   "cc",
		"--showme:incdirs":   "/p/include",
		"--showme:libdirs":   "/p/lib",
		"--showme:libs":      "farside m",
	} {
		got, err := answer("/p", strings.Fields(args)...)
		require.NoError(t, err)
		require.Equal(t, want, got, args)
	}
	got, err := answer("/my files", "-show", "-c", "-DWHO='$USER'")
	require.NoError(t, err)
	require.Equal(t, `cc '-I/my files/include' -pthread -c '-DWHO='\''$USER'\'''`, got)
	_, err = answer("/p", "--showme:lib")
	require.ErrorContains(t, err, "there is no --showme:lib: the queries are")
}

func TestEachLibcHasItsOwnCache(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	cached := func(libc string) (Prefix, error) {
		require.NoError(t, os.WriteFile(filepath.Join(bin, "getconf"), []byte("#!/bin/sh\necho glibc "+libc+"\n"), 0o755))
		return Cached(t.Context(), fstest.MapFS{"capi/include/a.h": {}}, io.Discard)
	}
	newer, err := cached("2.39")
	require.ErrorContains(t, err, "it needs the go command")
	require.NoError(t, writeFile(newer.join("lib", libraryFile), nil, 0o644))
	_, err = cached("2.39")
	require.NoError(t, err)
	_, err = cached("2.28")
	require.ErrorContains(t, err, "it needs the go command")
}
