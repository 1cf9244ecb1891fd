// Package rendezvous lets ranks meet when their launcher gives them numbers but no way to talk.
// Rank 0 opens a hub that plays the launcher's part, and every other rank makes one connection to it.
//
//  1. Rank 0 listens at a location that all ranks can work out: an abstract Unix socket on one host, a HOST:PORT
//     that the user chose, or any port, which it writes with a new secret into a file in a shared directory.
//  2. Each other rank looks the location up and dials it, again and again until start_timeout. Nothing announces
//     that rank 0 has arrived, and its file or its host's name may appear late.
//  3. Package auth has both ends prove the secret, the job's name and its size. On one host there is no secret:
//     the kernel vouches for the user at each end.
//  4. Over TCP the connection is then encrypted, since the ranks' addresses, which carry the job's keys, follow.
//  5. The hub serves the launcher's protocol on each connection. It stops listening when all ranks have arrived,
//     and closes when all have left.
//
// Hub.mu is the only lock. The PMI server runs under it, and sends through queues that never block.
package rendezvous

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/status/statusserver"
	"github.com/farside/farside/internal/sys"
)

// EnvSecret holds the secret of ranks that meet at an address.
const EnvSecret = "FARSIDE_JOB_SECRET"

// Meeting is one rendezvous of a job's ranks.
type Meeting struct {
	Rank, Size int
	// Name is the same on all ranks, and differs from that of the user's others.
	Name string
	// OneHost says that all ranks are on this host, where they need no Where.
	OneHost bool
	// Where is the rendezvous setting.
	Where string
	// Secret is known to the job alone. It is needed only to meet at an address.
	Secret string
	// Timeout bounds the search for rank 0. PeerTimeout is the outage that a connection must outlast; 0 means any.
	Timeout, PeerTimeout time.Duration
}

// location is where ranks can find each other.
type location interface {
	fmt.Stringer
	// listen is for rank 0. Closing the listener removes every trace.
	listen() (l net.Listener, secret []byte, err error)
	// locate tells the other ranks where to try now.
	locate(context.Context) (addresses []net.Addr, secret []byte, err error)
}

// id is the Name in a form that fits a socket's or a file's.
func (m Meeting) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", m.Size, m.Name))
	return fmt.Sprintf("%d-%x", os.Geteuid(), sum[:12])
}

func (m Meeting) location() (location, error) {
	if m.OneHost {
		return abstractSocket("@farside/meet/" + m.id()), nil
	}
	if m.Where == "" {
		return nil, errors.New("its ranks may be on several hosts, and the launcher gives them no way to talk: " +
			"set FARSIDE_RENDEZVOUS to a directory that all hosts share or to HOST:PORT on the host of rank 0, " +
			"or start the job with farside run, srun --mpi=pmi2 or MPICH's mpiexec")
	}
	if _, port, err := net.SplitHostPort(m.Where); err == nil && port != "" && !strings.Contains(m.Where, "/") {
		return newAddress(m.Where, m.Secret)
	}
	return newDirectory(m.Where, m.id())
}

// key keeps jobs apart that have the same secret, or none.
func (m Meeting) key(secret []byte) []byte {
	return fmt.Appendf(nil, "%d %q %s", m.Size, m.Name, secret)
}

// checkUser stands in for a secret on one host.
func checkUser(conn net.Conn) error {
	if local, ok := conn.(*net.UnixConn); ok {
		return statusserver.CheckPeer(local)
	}
	return nil
}

// protect encrypts a connection that may cross a network. It closes the connection if it fails.
func protect(ctx context.Context, conn *auth.Conn) (net.Conn, error) {
	if _, local := conn.Conn.(*net.UnixConn); local {
		return conn.Conn, nil
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	encrypted, err := conn.Encrypt()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return encrypted, nil
}

// Attend returns this rank's connection to the hub. Rank 0 also gets the hub, and does not wait for the others.
func (m Meeting) Attend() (net.Conn, *Hub, error) {
	where, err := m.location()
	if err != nil {
		return nil, nil, err
	}
	if m.Rank == 0 {
		return m.startHub(where)
	}
	conn, err := m.findHub(where)
	return conn, nil, err
}

func (m Meeting) findHub(where location) (net.Conn, error) {
	ctx, cancel := sys.WithRunningTimeout(context.Background(), m.Timeout)
	defer cancel()
	var last error
	for pause := time.Millisecond; last == nil || sys.Sleep(ctx, pause); pause = min(pause*2, 200*time.Millisecond) {
		conn, err := m.connect(ctx, where)
		if err == nil {
			return conn, nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
	}
	return nil, fmt.Errorf("did not meet rank 0 %v within %v (start_timeout): %w", where, m.Timeout, last)
}

// lookUpAgainAfter bounds one try, since an address that holds the call may come from an earlier job's file.
const lookUpAgainAfter = 10 * time.Second

// connect tries the addresses that rank 0 has now.
func (m Meeting) connect(ctx context.Context, where location) (net.Conn, error) {
	try, cancel := sys.WithRunningTimeout(ctx, lookUpAgainAfter)
	defer cancel()
	addresses, secret, err := where.locate(try)
	if err != nil {
		return nil, err
	}
	dialer := auth.Dialer{Hello: auth.Hello{From: m.Rank}, Key: m.key(secret), PeerTimeout: m.PeerTimeout, Retry: auth.Never, Check: checkUser}
	conn, err := dialer.Dial(try, addresses)
	if err != nil {
		return nil, err
	}
	return protect(ctx, conn)
}
