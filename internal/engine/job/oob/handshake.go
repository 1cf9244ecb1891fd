package oob

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
)

// Secret is what only the ranks of one job know.
type Secret [24]byte

// Purpose says what a new connection is for. Zero is a link; the rest are the handler's.
type Purpose uint8

const forLink Purpose = 0

// The caller greets; the callee answers with a nonce and a proof; the caller gives its own proof.
// Each proof covers both nonces, both ranks and its direction, so none can be replayed or reflected.
const (
	magic        = "farside"
	nonceSize    = 16
	greetingSize = len(magic) + 1 + 4 + 4 + nonceSize
)

var errStranger = errors.New("the other end is not that rank of this job")

func (s *Secret) prove(role byte, greeting, nonce []byte) []byte {
	mac := hmac.New(sha256.New, s[:])
	mac.Write([]byte{role})
	mac.Write(greeting)
	mac.Write(nonce)
	return mac.Sum(nil)
}

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // never fails
	return nonce
}

// greet authenticates the callee, and returns the proof that will authenticate the caller.
func (s *Secret) greet(conn io.ReadWriter, purpose Purpose, from, to int) (proof []byte, err error) {
	greeting := append([]byte(magic), byte(purpose))
	greeting = binary.LittleEndian.AppendUint32(greeting, uint32(from))
	greeting = binary.LittleEndian.AppendUint32(greeting, uint32(to))
	greeting = append(greeting, newNonce()...)
	if _, err := conn.Write(greeting); err != nil {
		return nil, err
	}
	var answer [nonceSize + sha256.Size]byte
	if _, err := io.ReadFull(conn, answer[:]); err != nil {
		return nil, err
	}
	nonce := answer[:nonceSize]
	if !hmac.Equal(answer[nonceSize:], s.prove('a', greeting, nonce)) {
		return nil, errStranger
	}
	return s.prove('g', greeting, nonce), nil
}

// admit authenticates a caller of rank me in a job of the given size.
func (s *Secret) admit(conn io.ReadWriter, me, size int) (purpose Purpose, from int, err error) {
	var greeting [greetingSize]byte
	if _, err := io.ReadFull(conn, greeting[:]); err != nil {
		return 0, 0, err
	}
	fields := greeting[len(magic):]
	from, to := int(binary.LittleEndian.Uint32(fields[1:])), int(binary.LittleEndian.Uint32(fields[5:]))
	if string(greeting[:len(magic)]) != magic || from >= size || to != me {
		return 0, 0, errStranger
	}
	nonce := newNonce()
	if _, err := conn.Write(append(nonce, s.prove('a', greeting[:], nonce)...)); err != nil {
		return 0, 0, err
	}
	var proof [sha256.Size]byte
	if _, err := io.ReadFull(conn, proof[:]); err != nil {
		return 0, 0, err
	}
	if !hmac.Equal(proof[:], s.prove('g', greeting[:], nonce)) {
		return 0, 0, errStranger
	}
	return Purpose(fields[0]), from, nil
}
