package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net"
)

// Hello is what a caller claims. The handshake proves it.
type Hello struct {
	From, To int
	Purpose  uint8 // for the server's owner to interpret
}

// Conn is a connection on which both ends have proved the key.
type Conn struct {
	net.Conn
	Hello
	handshake handshake
	dialed    bool
}

// ErrStranger means that the other end is alive, but not the one that was wanted.
var ErrStranger = errors.New("the other end is not that rank of this job, or has another secret")

type (
	nonce [16]byte
	proof [sha256.Size]byte
)

// magic ends with the handshake's version.
var magic = [8]byte{'f', 'a', 'r', 's', 'i', 'd', 'e', 2}

// A greeting is the first message, and is followed by its proof.
type greeting struct {
	Magic    [8]byte
	From, To uint32
	Purpose  uint8
	Nonce    nonce
}

const greetingSize = len(magic) + 4 + 4 + 1 + len(nonce{}) + len(proof{})

// The server's answer starts with one of these. After accepted come its nonce and its proof.
const (
	accepted = 0xac
	refused  = 0xde
)

// handshake is what both ends know.
type handshake struct {
	key         []byte
	greeting    greeting
	serverNonce nonce // zero until the answer
}

// A label keeps one use of the key apart from the others.
type label uint8

const (
	forGreeting label = iota + 1
	forAnswer
	forCommit
	forEncryption
)

func (h *handshake) prove(step label) []byte {
	mac := hmac.New(sha256.New, h.key)
	mac.Write(h.appendGreeting([]byte{byte(step)}))
	mac.Write(h.serverNonce[:])
	return mac.Sum(nil)
}

func (h *handshake) appendGreeting(b []byte) []byte {
	g := &h.greeting
	b = append(b, g.Magic[:]...)
	b = binary.LittleEndian.AppendUint32(b, g.From)
	b = binary.LittleEndian.AppendUint32(b, g.To)
	return append(append(b, g.Purpose), g.Nonce[:]...)
}

func (h *handshake) check(step label, got []byte) error {
	if !hmac.Equal(got, h.prove(step)) {
		return ErrStranger
	}
	return nil
}

// greet is the caller's side, up to but not including the commit.
func greet(conn io.ReadWriter, key []byte, hello Hello) (handshake, error) {
	h := handshake{key: key, greeting: greeting{Magic: magic, From: uint32(hello.From), To: uint32(hello.To), Purpose: hello.Purpose}}
	_, _ = rand.Read(h.greeting.Nonce[:]) // never fails
	if _, err := conn.Write(append(h.appendGreeting(nil), h.prove(forGreeting)...)); err != nil {
		return h, err
	}
	var answer [1 + len(nonce{}) + len(proof{})]byte
	n, err := io.ReadAtLeast(conn, answer[:], 1)
	if err != nil {
		return h, err
	}
	if answer[0] != accepted {
		return h, ErrStranger
	}
	if _, err := io.ReadFull(conn, answer[n:]); err != nil {
		return h, err
	}
	n = 1 + copy(h.serverNonce[:], answer[1:])
	return h, h.check(forAnswer, answer[n:])
}

func (h *handshake) commit(conn io.Writer) error {
	_, err := conn.Write(h.prove(forCommit))
	return err
}

// checkGreeting is the server's first step.
func (s *Server) checkGreeting(message *[greetingSize]byte) (h handshake, err error) {
	g := &h.greeting
	n, _ := binary.Decode(message[:], binary.LittleEndian, g) // it is long enough
	if g.Magic != magic || int(g.From) >= s.Size || int(g.To) != s.Rank {
		return h, ErrStranger
	}
	if h.key, err = s.Key(int(g.From)); err != nil {
		return h, err
	}
	return h, h.check(forGreeting, message[n:])
}

// answer is the rest of the server's side.
func (h *handshake) answer(conn io.ReadWriter) error {
	_, _ = rand.Read(h.serverNonce[:]) // never fails
	if _, err := conn.Write(append(append([]byte{accepted}, h.serverNonce[:]...), h.prove(forAnswer)...)); err != nil {
		return err
	}
	var commit proof
	if _, err := io.ReadFull(conn, commit[:]); err != nil {
		return err
	}
	return h.check(forCommit, commit[:])
}

func (h *handshake) proved(conn net.Conn, dialed bool) *Conn {
	hello := Hello{From: int(h.greeting.From), To: int(h.greeting.To), Purpose: h.greeting.Purpose}
	return &Conn{Conn: conn, Hello: hello, handshake: *h, dialed: dialed}
}
