package cbuild

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADamagedEntryIsReplaced(t *testing.T) {
	cache := t.TempDir()
	e := entry{Prefix(filepath.Join(cache, "entry")), "a library", []string{"new.so"}}
	require.NoError(t, os.MkdirAll(e.join("lib"), 0o755))
	require.NoError(t, os.WriteFile(e.join("lib", "old.so"), nil, 0o644))
	require.NoError(t, e.ensure(io.Discard, func(_ string, out Prefix) error {
		return os.WriteFile(out.join("lib", "new.so"), nil, 0o644)
	}))
	require.True(t, e.whole())
	require.False(t, e.has("old.so"))
	left, err := os.ReadDir(cache)
	require.NoError(t, err)
	require.Len(t, left, 2, "the entry and its lock")
}
