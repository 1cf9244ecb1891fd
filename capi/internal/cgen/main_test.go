package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	const capi = "../.."
	files, err := generate(capi)
	require.NoError(t, err)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(capi, name))
		require.NoError(t, err)
		require.Equal(t, want, string(got), "%s is stale: run go generate ./capi", name)
	}
}
