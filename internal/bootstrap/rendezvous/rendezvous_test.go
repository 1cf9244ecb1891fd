package rendezvous

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/pmi"
)

// loopback is a location with fixed addresses.
type loopback struct {
	listener  net.Listener
	addresses []net.Addr
	secret    string
}

func (loopback) String() string                          { return "on loopback" }
func (l loopback) listen() (net.Listener, []byte, error) { return l.listener, []byte(l.secret), nil }
func (l loopback) locate(context.Context) ([]net.Addr, []byte, error) {
	return l.addresses, []byte(l.secret), nil
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// open starts the hub of a job of two.
func open(t *testing.T, secret string) (net.Conn, net.Addr) {
	l := listen(t)
	conn, hub, err := Meeting{Size: 2}.startHub(loopback{listener: l, secret: secret})
	require.NoError(t, err)
	t.Cleanup(func() { hub.Close(0) })
	return conn, l.Addr()
}

type deaf struct{}

func (deaf) Report() []byte       { return nil }
func (deaf) JobFailed(int, error) {}

func TestOnlyTheAddressThatProvesItselfIsUsed(t *testing.T) {
	first, right := open(t, "ours")
	_, otherJob := open(t, "theirs")
	mute := listen(t).Addr()
	rank1 := Meeting{Rank: 1, Size: 2}

	idle, err := net.Dial("tcp", right.String())
	require.NoError(t, err)
	defer idle.Close()
	_, err = rank1.connect(context.Background(), loopback{addresses: []net.Addr{right}, secret: "wrong"})
	require.ErrorIs(t, err, auth.ErrStranger)

	second, err := rank1.connect(context.Background(), loopback{addresses: []net.Addr{mute, otherJob, right}, secret: "ours"})
	require.NoError(t, err)
	gathered := make(chan string)
	for rank, conn := range []net.Conn{first, second} {
		go func() {
			client, all := pmi.NewExtendedClient(conn, 2), make([]byte, 2)
			assert.NoError(t, client.Join(pmi.Policy{}, deaf{}))
			assert.NoError(t, client.Allgather(all, []byte{byte('a' + rank)}, time.Minute))
			gathered <- string(all)
		}()
	}
	require.Equal(t, "abab", <-gathered+<-gathered)
}

// late is a location that cannot be looked up at first, as the name of a pod that is still starting.
type late struct {
	loopback
	failures int
}

func (l *late) locate(ctx context.Context) ([]net.Addr, []byte, error) {
	if l.failures--; l.failures >= 0 {
		return nil, nil, &net.DNSError{IsNotFound: true}
	}
	return l.loopback.locate(ctx)
}

func TestALookUpThatFailsIsRepeated(t *testing.T) {
	_, hub := open(t, "ours")
	conn, err := Meeting{Rank: 1, Size: 2, Timeout: time.Minute}.findHub(&late{loopback{addresses: []net.Addr{hub}, secret: "ours"}, 5})
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestWhatToDoIsSaid(t *testing.T) {
	for want, m := range map[string]Meeting{
		"set FARSIDE_RENDEZVOUS":                {},
		"the same " + EnvSecret:                 {Where: "localhost:7000"},
		"a port from 1 to 65535":                {Where: "localhost:0"},
		"neither HOST:PORT nor a directory":     {Where: "/no/such/place"},
		"did not meet rank 0 on this host with": {OneHost: true, Name: t.TempDir()},
		"did not meet rank 0 through":           {Where: t.TempDir()},
	} {
		m.Rank, m.Size, m.Timeout = 1, 2, 10*time.Millisecond
		_, _, err := m.Attend()
		require.ErrorContains(t, err, want)
	}
}
