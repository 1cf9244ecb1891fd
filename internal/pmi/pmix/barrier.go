package pmix

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

// disconnectTimeout bounds the wait for local ranks that are about to finalize.
const disconnectTimeout = 10 * time.Second

// localBarrier keeps a rank from going on until every rank of its host has disconnected from the server.
//
// A server that sees a client disconnect, even after finalizing, stops waiting for it in any fence that has begun
// (OpenPMIx 5.0, lost_connection). If a quick rank had started the next program or library by then, that fence would end
// without a slow one, and the job would hang. So each rank listens on an abstract socket while it is connected.
// Afterwards it calls the others' sockets, and nobody answers: a call is refused, or is reset when that rank closes.
type localBarrier struct {
	prefix   string
	ranks    []string
	listener net.Listener // nil if the socket cannot be had, which only loses the precaution
}

// enterLocalBarrier must precede a fence, so that every rank listens before any can leave.
// The name is the same on all ranks, and new for each connection. The ranks are a comma list.
func enterLocalBarrier(name string, rank int, localRanks string) *localBarrier {
	sum := sha256.Sum256([]byte(name)) // a socket's name is short
	b := &localBarrier{prefix: fmt.Sprintf("@farside/pmix/%d/%x/", os.Geteuid(), sum[:12]), ranks: strings.Split(localRanks, ",")}
	b.listener, _ = net.Listen("unix", fmt.Sprint(b.prefix, rank))
	return b
}

func (b *localBarrier) leave() {
	if b.listener != nil {
		_ = b.listener.Close()
	}
	deadline := time.Now().Add(disconnectTimeout)
	for _, rank := range b.ranks {
		if conn, err := net.Dial("unix", b.prefix+rank); err == nil {
			_ = conn.SetDeadline(deadline)
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}
}
