// Package rendezvous lets ranks meet when their launcher gives them numbers but no way to talk.
// Rank 0 opens a hub that plays the launcher's part, and every other rank makes one connection to it.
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
)

// EnvSecret holds the secret of ranks that meet at an address.
const EnvSecret = "FARSIDE_JOB_SECRET"

// Meeting is one gathering of a job's ranks.
type Meeting struct {
	Rank, Size int
	// Name is the same on all ranks, and differs from that of the user's other meetings.
	Name string
	// OneHost says that all ranks are on this host, where they need no Where.
	OneHost bool
	// Where is the rendezvous setting.
	Where string
	// Secret is known to the job alone. It is needed only to meet at an address.
	Secret  string
	Timeout time.Duration
}

// place is where ranks can find each other.
type place interface {
	fmt.Stringer
	// listen is for rank 0. Closing the listener removes every trace.
	listen() (l net.Listener, secret []byte, err error)
	// locate tells the other ranks where to try now.
	locate() (addresses []net.Addr, secret []byte, err error)
}

// id is the meeting's name in a form that fits a socket's or a file's.
func (m Meeting) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", m.Size, m.Name))
	return fmt.Sprintf("%d-%x", os.Geteuid(), sum[:12])
}

func (m Meeting) place() (place, error) {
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

// Attend returns this rank's connection to the hub. Rank 0 also gets the hub, and does not wait for the others.
func (m Meeting) Attend() (net.Conn, *Hub, error) {
	where, err := m.place()
	if err != nil {
		return nil, nil, err
	}
	if m.Rank == 0 {
		return m.host(where)
	}
	ctx, cancel := context.WithTimeout(context.Background(), m.Timeout)
	defer cancel()
	var last error
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(pause*2, 200*time.Millisecond) {
		conn, err := m.visit(ctx, where)
		if err == nil {
			return conn, nil, nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pause): // nothing announces that rank 0 has arrived
		case <-ctx.Done():
		}
	}
	return nil, nil, fmt.Errorf("did not meet rank 0 %v within %v (start_timeout): %w", where, m.Timeout, last)
}

// visit tries all of rank 0's addresses at once, and keeps the first behind which the hub proves itself.
// Others may lead nowhere, or to this very host, as a container bridge's does.
func (m Meeting) visit(ctx context.Context, where place) (net.Conn, error) {
	addresses, secret, err := where.locate()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	type attempt struct {
		*handshake
		err error
	}
	attempts := make(chan attempt)
	for _, address := range addresses {
		go func() {
			h, err := m.challenge(ctx, address, secret)
			select {
			case attempts <- attempt{h, err}:
			case <-ctx.Done():
				if err == nil {
					_ = h.conn.Close()
				}
			}
		}()
	}
	for range addresses {
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.enter(m.Rank)
			}
			err = a.err
		case <-ctx.Done():
			return nil, errors.Join(err, ctx.Err())
		}
	}
	return nil, err
}
