package rendezvous

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// recording is a connection whose other end says given bytes, and hangs up.
type recording struct {
	net.Conn
	says io.Reader
}

func (r recording) Read(b []byte) (int, error) { return r.says.Read(b) }
func (recording) Write(b []byte) (int, error)  { return len(b), nil }
func (recording) SetDeadline(time.Time) error  { return nil }

// Nothing that was said before the hub chose its nonce gets a caller in.
func FuzzAdmit(f *testing.F) {
	f.Add(make([]byte, nonceSize+4+32))
	f.Fuzz(func(t *testing.T, said []byte) {
		_, err := Meeting{Name: "job", Size: 4}.admit(recording{says: bytes.NewReader(said)}, []byte("the secret"))
		require.Error(t, err)
	})
}

func FuzzNotice(f *testing.F) {
	f.Add("secret\n127.0.0.1:5000\n[::1]:5000")
	path := filepath.Join(f.TempDir(), "notice")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		addresses, secret, err := notice(path).locate()
		require.True(t, err != nil || len(addresses) > 0 && len(secret) > 0)
	})
}
