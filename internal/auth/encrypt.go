package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
)

// Encrypt returns a connection that nobody else can read or alter. Both ends call it, right after the handshake.
//
// Each end sends a new X25519 public key. HKDF-SHA-256 then derives one AES-256-GCM key for each direction from
// their shared secret, salted with a proof of the handshake that is never sent. So a listener learns nothing even
// if it knows the job's key, and one who alters the public keys learns nothing without it.
//
// The stream travels in records: a 16-bit length, and that many sealed bytes. A record's nonce is its number, so
// none can be dropped, repeated or moved.
func (c *Conn) Encrypt() (net.Conn, error) {
	own, err := NewKeyPair()
	if err != nil {
		return nil, err
	}
	ours, theirs := own.Public(), PublicKey{}
	if _, err := c.Write(ours[:]); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(c, theirs[:]); err != nil {
		return nil, err
	}
	shared, err := own.Agree(theirs)
	if err != nil {
		return nil, err
	}
	out, outErr := newDirection(shared, c.handshake.prove(forEncryption), ours, c.dialed)
	in, inErr := newDirection(shared, c.handshake.prove(forEncryption), theirs, !c.dialed)
	if err := errors.Join(outErr, inErr); err != nil {
		return nil, err
	}
	return &encrypted{Conn: c.Conn, out: out, in: in}, nil
}

const (
	lengthSize   = 2
	maxPlaintext = 16 << 10 // of one record
)

var errAltered = errors.New("the bytes on the connection were altered on the way")

// direction is one half of an encrypted connection.
type direction struct {
	aead    cipher.AEAD
	records uint64
}

func newDirection(shared, salt []byte, sender PublicKey, fromCaller bool) (direction, error) {
	info := "farside server "
	if fromCaller {
		info = "farside caller "
	}
	key, err := hkdf.Key(sha256.New, shared, salt, info+string(sender[:]), 32)
	if err != nil {
		return direction{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return direction{}, err
	}
	aead, err := cipher.NewGCM(block)
	return direction{aead: aead}, err
}

func (d *direction) nextNonce() []byte {
	d.records++
	return binary.BigEndian.AppendUint64(make([]byte, d.aead.NonceSize()-8), d.records)
}

// encrypted may have one reader and any number of writers. An error in either direction is final for it,
// that of a deadline too, since part of a record may have passed.
type encrypted struct {
	net.Conn

	writing  sync.Mutex // held across a write, to keep records in the order of their nonces
	out      direction
	writeErr error

	in        direction
	plaintext []byte // opened, and not read yet
	readErr   error
}

func (e *encrypted) Write(b []byte) (int, error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	written := 0
	for e.writeErr == nil && written < len(b) {
		part := b[written:min(written+maxPlaintext, len(b))]
		sealed := len(part) + e.out.aead.Overhead()
		record := binary.BigEndian.AppendUint16(make([]byte, 0, lengthSize+sealed), uint16(sealed))
		if _, e.writeErr = e.Conn.Write(e.out.aead.Seal(record, e.out.nextNonce(), part, nil)); e.writeErr == nil {
			written += len(part)
		}
	}
	return written, e.writeErr
}

func (e *encrypted) Read(b []byte) (int, error) {
	for len(e.plaintext) == 0 {
		if e.readErr != nil {
			return 0, e.readErr
		}
		e.plaintext, e.readErr = e.readRecord()
	}
	n := copy(b, e.plaintext)
	e.plaintext = e.plaintext[n:]
	return n, nil
}

func (e *encrypted) readRecord() ([]byte, error) {
	var length [lengthSize]byte
	if _, err := io.ReadFull(e.Conn, length[:]); err != nil {
		return nil, err
	}
	sealed := make([]byte, binary.BigEndian.Uint16(length[:]))
	if _, err := io.ReadFull(e.Conn, sealed); err != nil {
		return nil, err
	}
	plaintext, err := e.in.aead.Open(sealed[:0], e.in.nextNonce(), sealed, nil)
	if err != nil {
		return nil, errAltered
	}
	return plaintext, nil
}
