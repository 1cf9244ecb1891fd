package rendezvous

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAddressFile(f *testing.F) {
	f.Add("secret\n127.0.0.1:5000\n[::1]:5000")
	path := filepath.Join(f.TempDir(), "addresses")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		addresses, secret, err := addressFile(path).locate(t.Context())
		require.True(t, err != nil || len(addresses) > 0 && len(secret) > 0)
	})
}
