package remote

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"
)

// PBS starts a task with no connection to whoever asked for it. So there the helper calls the launcher:
//
//  1. The launcher listens on a new port, and makes a new key with a certificate for it. It writes these to a file
//     in the user's home directory that only the user can read. Any user can read a command line, so the helper's
//     has only the name of that file.
//  2. The helper reads the file, removes it, and connects.
//  3. In a TLS handshake each side proves that it has the key. The link is thus as private as one through ssh,
//     as it must be: it carries the job's secret.
//  4. The launcher stops listening, and the link starts with the helper's greeting as any other does.

// credentials is the content of that file.
type credentials struct {
	Address     string
	Key         ed25519.PrivateKey
	Certificate []byte
}

const certifiedName = "farside"

func newCredentials(address string) (c credentials, err error) {
	c.Address = address
	if _, c.Key, err = ed25519.GenerateKey(nil); err != nil {
		return c, err
	}
	// The hosts' clocks must not matter.
	template := &x509.Certificate{DNSNames: []string{certifiedName}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	c.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, c.Key.Public(), c.Key)
	return c, err
}

// config is for either side, and trusts nothing but the same credentials.
func (c credentials) config() (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(c.Certificate)
	if err != nil || len(c.Key) != ed25519.PrivateKeySize {
		return nil, errors.New("its key or certificate is damaged")
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.Certificate}, PrivateKey: c.Key}},
		ServerName:   certifiedName, RootCAs: trusted,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trusted,
	}, nil
}

// CallBack connects a helper to the launcher that wrote the file.
func CallBack(file string) (net.Conn, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w (under PBS, the job's hosts must share the home directory)", err)
	}
	var c credentials
	var config *tls.Config
	if err = json.Unmarshal(text, &c); err == nil {
		config, err = c.config()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not from a launcher: %w", file, err)
	}
	_ = os.Remove(file) // the launcher also tries, unless it is killed
	conn, err := tls.Dial("tcp", c.Address, config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the launcher: %w", err)
	}
	return conn, nil
}

// callback is the launcher's end. Read and Write wait until the helper has called.
type callback struct {
	file     string
	listener net.Listener
	// waiting ends with the first call of settle, which is the only one to set conn. It is nil if no helper called.
	waiting context.Context
	settle  func(conn *tls.Conn) (first bool)
	conn    *tls.Conn
}

// listen awaits one helper, which knows this host as self.
func listen(self string) (*callback, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	local := "" // every address: the name may mean another one here than it does elsewhere
	if self == "localhost" {
		local = self
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(local, "0"))
	if err != nil {
		return nil, err
	}
	cb := &callback{file: home + "/.farside-" + rand.Text(), listener: listener}
	waiting, stop := context.WithCancel(context.Background())
	var once sync.Once
	cb.waiting, cb.settle = waiting, func(conn *tls.Conn) (first bool) {
		once.Do(func() {
			cb.conn, first = conn, true
			_ = listener.Close()
			_ = os.Remove(cb.file)
			stop()
		})
		return first
	}
	config, err := cb.publish(net.JoinHostPort(self, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)))
	if err != nil {
		cb.settle(nil)
		return nil, err
	}
	go cb.accept(config)
	return cb, nil
}

func (cb *callback) publish(address string) (*tls.Config, error) {
	c, err := newCredentials(address)
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(c) // they always encode
	if err := os.WriteFile(cb.file, text, 0o600); err != nil {
		return nil, err
	}
	return c.config()
}

// accept shakes hands with all callers at once, so that a stranger who says nothing does not hold up the helper.
func (cb *callback) accept(config *tls.Config) {
	for cb.waiting.Err() == nil {
		raw, err := cb.listener.Accept()
		if err != nil { // the wait is over, or descriptors are short for the moment
			select {
			case <-cb.waiting.Done():
			case <-time.After(100 * time.Millisecond):
			}
			continue
		}
		go func() {
			if conn := tls.Server(raw, config); conn.HandshakeContext(cb.waiting) != nil || !cb.settle(conn) {
				_ = raw.Close()
			}
		}()
	}
}

func (cb *callback) Read(p []byte) (int, error) {
	if <-cb.waiting.Done(); cb.conn == nil {
		return 0, io.EOF
	}
	return cb.conn.Read(p)
}

func (cb *callback) Write(p []byte) (int, error) {
	if <-cb.waiting.Done(); cb.conn == nil {
		return 0, io.ErrClosedPipe
	}
	return cb.conn.Write(p)
}

// Close does not say goodbye in TLS, which could block.
func (cb *callback) Close() error {
	if cb.settle(nil); cb.conn == nil {
		return nil
	}
	return cb.conn.NetConn().Close()
}
