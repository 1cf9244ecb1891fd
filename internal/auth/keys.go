package auth

import (
	"crypto/ecdh"
	"crypto/rand"
)

// PublicKey is the half of a [KeyPair] that may cross any network.
type PublicKey [32]byte

// KeyPair lets two processes agree on a secret that neither sends, by X25519.
type KeyPair struct{ private *ecdh.PrivateKey }

// NewKeyPair draws a new one.
func NewKeyPair() (KeyPair, error) {
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	return KeyPair{private}, err
}

// Public returns the half to publish.
func (k KeyPair) Public() PublicKey { return PublicKey(k.private.PublicKey().Bytes()) }

// Agree returns the secret that the owner of the other key gets from this one's.
func (k KeyPair) Agree(other PublicKey) ([]byte, error) {
	public, err := ecdh.X25519().NewPublicKey(other[:])
	if err != nil {
		return nil, err
	}
	return k.private.ECDH(public)
}
