package rendezvous

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/farside/farside/internal/status/statusserver"
)

// handshakeTimeout bounds how long a stranger can hold a connection.
const handshakeTimeout = 10 * time.Second

const nonceSize = 16

// hubRole stands for a rank in the hub's proof. It is none, so that no proof can be played back at its maker.
const hubRole = ^uint32(0)

var errStranger = errors.New("the other end belongs to another job, or has another secret")

// handshake has both ends prove the secret without sending it:
//
//	rank: nonce
//	hub:  nonce, proof
//	rank: rank, proof
type handshake struct {
	conn   net.Conn
	key    []byte
	nonces [2 * nonceSize]byte
}

func (m Meeting) newHandshake(conn net.Conn, secret []byte) (*handshake, error) {
	h := &handshake{conn: conn, key: append([]byte(m.Name), binary.BigEndian.AppendUint32(secret[:len(secret):len(secret)], uint32(m.Size))...)}
	_, _ = rand.Read(h.nonces[:]) // it never fails
	if local, ok := conn.(*net.UnixConn); ok {
		if err := statusserver.CheckPeer(local); err != nil {
			return h, err
		}
	}
	return h, conn.SetDeadline(time.Now().Add(handshakeTimeout))
}

func (h *handshake) proof(role uint32) []byte {
	mac := hmac.New(sha256.New, h.key)
	mac.Write(binary.BigEndian.AppendUint32(h.nonces[:], role))
	return mac.Sum(nil)
}

func (h *handshake) expect(role uint32) error {
	var proof [sha256.Size]byte
	if _, err := io.ReadFull(h.conn, proof[:]); err != nil {
		return err
	}
	if !hmac.Equal(proof[:], h.proof(role)) {
		return errStranger
	}
	return nil
}

// challenge connects, and has the other end prove that it is the hub.
func (m Meeting) challenge(ctx context.Context, address net.Addr, secret []byte) (*handshake, error) {
	conn, err := new(net.Dialer).DialContext(ctx, address.Network(), address.String())
	if err != nil {
		return nil, err
	}
	h, err := m.newHandshake(conn, secret)
	if err == nil {
		_, err = conn.Write(h.nonces[:nonceSize])
	}
	if err == nil {
		_, err = io.ReadFull(conn, h.nonces[nonceSize:])
	}
	if err == nil {
		err = h.expect(hubRole)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return h, nil
}

// enter completes a rank's side. Only one of its connections gets this far.
func (h *handshake) enter(rank int) (net.Conn, error) {
	_, err := h.conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(rank)), h.proof(uint32(rank))...))
	if err := errors.Join(err, h.conn.SetDeadline(time.Time{})); err != nil {
		_ = h.conn.Close()
		return nil, err
	}
	return h.conn, nil
}

// admit is the hub's side, and returns who has connected.
func (m Meeting) admit(conn net.Conn, secret []byte) (int, error) {
	h, err := m.newHandshake(conn, secret)
	if err == nil {
		_, err = io.ReadFull(conn, h.nonces[:nonceSize])
	}
	if err == nil {
		_, err = conn.Write(append(h.nonces[nonceSize:], h.proof(hubRole)...))
	}
	var rank uint32
	if err == nil {
		err = binary.Read(conn, binary.BigEndian, &rank)
	}
	if err == nil && uint64(rank) >= uint64(m.Size) {
		err = errStranger
	}
	if err == nil {
		err = h.expect(rank)
	}
	return int(rank), errors.Join(err, conn.SetDeadline(time.Time{}))
}
