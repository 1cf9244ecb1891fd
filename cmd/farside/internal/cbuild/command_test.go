package cbuild

import (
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
		"a.c -o a":       "cc" + compile + "a.c -o a" + link,
		"-c a.c":         "cc" + compile + "-c a.c",
		"-v":             "cc" + compile + "-v",
		"-DX=a.cpp a.o":  "cc" + compile + "-DX=a.cpp a.o" + link,
		"a.cpp":          "ccache clang++" + compile + "a.cpp" + link,
		"-static -c a.c": "cc" + compile + "-static -c a.c",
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
