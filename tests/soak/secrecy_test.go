package soak

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The ranks' addresses, and the keys in them, travel in the launcher's protocol. None of that may be legible on the cable.
func TestNetworkCarriesNoSecretInTheClear(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	for _, dir := range []string{"", t.TempDir()} {
		n, secret := newNetwork(t), jobToken
		stop := n.record()
		var settings []string
		if dir != "" {
			settings = []string{"RENDEZVOUS=" + dir, "JOB_SECRET="}
		}
		j := n.start(2, settings...)
		j.only(0).begin("open")
		if dir != "" {
			require.Eventually(t, func() bool {
				for _, file := range must(filepath.Glob(dir + "/*")) {
					text, _ := os.ReadFile(file)
					secret, _, _ = strings.Cut(string(text), "\n")
				}
				return secret != jobToken && secret != ""
			}, patience, 10*time.Millisecond)
		}
		j.only(1).begin("open")
		j.begin("init", "put 0", "put 1", "close").succeeds()

		crossed := stop()
		assert.True(t, bytes.Contains(crossed, []byte(putText)), "the recording misses what is known to cross in the clear")
		for _, text := range []string{secret, "cmd=", "value="} {
			assert.False(t, bytes.Contains(crossed, []byte(text)), "%q crossed", text)
		}
	}
}
