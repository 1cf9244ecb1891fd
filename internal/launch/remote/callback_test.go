package remote

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/auth"
)

func TestOnlyTheHelperGetsThroughToItsLauncher(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	await := func() (*callback, string) {
		cb, err := listen("localhost", 0)
		require.NoError(t, err)
		t.Cleanup(func() { _ = cb.Close() })
		_, port, _ := net.SplitHostPort(cb.listener.Addr().String())
		return cb, port
	}
	ours, port := await()
	info, err := os.Stat(ours.file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	idle, err := net.Dial("tcp", "localhost:"+port)
	require.NoError(t, err)
	defer idle.Close()

	// Another job's helper comes to the wrong port.
	other, otherPort := await()
	text, err := os.ReadFile(other.file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(other.file, []byte(strings.Replace(string(text), `"Port":`+otherPort, `"Port":`+port, 1)), 0o600))
	_, err = CallBack(t.Context(), other.file)
	require.ErrorIs(t, err, auth.ErrStranger)

	conn, err := CallBack(t.Context(), ours.file)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "hello")
	require.NoError(t, err)
	got := make([]byte, 5)
	_, err = io.ReadFull(ours, got)
	require.NoError(t, err)
	require.Equal(t, "hello", string(got))
	require.NoFileExists(t, ours.file)
}
