package remote

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/farside/farside/internal/auth"
)

// PBS starts a task with no connection to whoever asked for it. So there the helper calls the launcher:
//
//  1. The launcher listens on a new port, and draws a new key. It writes both to a file in the user's home directory
//     that only the user can read. Any user can read a command line, so the helper's has only the name of that file.
//  2. The helper reads the file, removes it, and connects.
//  3. Each side proves that it has the key, as two ranks would, and they encrypt the connection. The link is thus
//     as private as one through ssh, as it must be: it carries the job's secret.
//  4. The launcher stops listening, and the link starts with the helper's greeting as any other does.

// credentials is the content of that file.
type credentials struct {
	Host        string
	Port        int
	Key         []byte
	PeerTimeout time.Duration
}

// CallBack connects a helper to the launcher that wrote the file.
func CallBack(ctx context.Context, file string) (net.Conn, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w (under PBS, the job's hosts must share the home directory)", err)
	}
	var c credentials
	if json.Unmarshal(text, &c) != nil || len(c.Key) == 0 {
		return nil, fmt.Errorf("%s was not written by a launcher", file)
	}
	_ = os.Remove(file) // the launcher also tries, unless it is killed
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("connecting to the launcher at %s: %w", net.JoinHostPort(c.Host, strconv.Itoa(c.Port)), err)
	}
	return conn, nil
}

func (c credentials) dial(ctx context.Context) (net.Conn, error) {
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, c.Host)
	if err != nil {
		return nil, err
	}
	var addresses []net.Addr
	for _, ip := range ips {
		addresses = append(addresses, &net.TCPAddr{IP: ip.IP, Zone: ip.Zone, Port: c.Port})
	}
	conn, err := auth.Dialer{Hello: auth.Hello{From: 1}, Key: c.Key, PeerTimeout: c.PeerTimeout}.Dial(ctx, addresses)
	if err != nil {
		return nil, err
	}
	return conn.Encrypt()
}

// callback is the launcher's end. Read and Write wait until the helper has called.
type callback struct {
	file     string
	listener net.Listener
	server   *auth.Server

	once sync.Once
	done chan struct{} // closed once conn and err are final
	conn net.Conn
	err  error // why conn is nil
}

// listen awaits one helper, which knows this host as self.
func listen(self string, peerTimeout time.Duration) (*callback, error) {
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
	c := credentials{Host: self, Port: listener.Addr().(*net.TCPAddr).Port, Key: []byte(rand.Text()), PeerTimeout: peerTimeout}
	cb := &callback{file: home + "/.farside-" + rand.Text(), listener: listener, done: make(chan struct{})}
	cb.server = auth.NewServer(auth.ServerConfig{
		Size: 2, Key: func(int) ([]byte, error) { return c.Key, nil }, PeerTimeout: peerTimeout, Log: slog.New(slog.DiscardHandler),
		Admit: cb.admit, Failed: func(err error) { cb.finish(nil, err) },
	})
	text, _ := json.Marshal(c) // they always encode
	if err := os.WriteFile(cb.file, text, 0o600); err != nil {
		cb.finish(nil, err)
		return nil, err
	}
	cb.server.Serve(listener)
	return cb, nil
}

func (cb *callback) admit(proved *auth.Conn) {
	if conn, err := proved.Encrypt(); !cb.finish(conn, err) || err != nil {
		_ = proved.Close()
	}
}

// finish ends the wait with a connection or an error, and reports whether it was the first to.
func (cb *callback) finish(conn net.Conn, err error) (first bool) {
	cb.once.Do(func() {
		cb.conn, cb.err, first = conn, err, true
		_ = cb.listener.Close()
		cb.server.Stop()
		_ = os.Remove(cb.file)
		close(cb.done)
	})
	return first
}

func (cb *callback) Read(p []byte) (int, error) {
	if <-cb.done; cb.err != nil {
		return 0, cb.err
	}
	return cb.conn.Read(p)
}

func (cb *callback) Write(p []byte) (int, error) {
	if <-cb.done; cb.err != nil {
		return 0, cb.err
	}
	return cb.conn.Write(p)
}

func (cb *callback) Close() error {
	if cb.finish(nil, io.EOF); cb.err != nil {
		return nil
	}
	return cb.conn.Close()
}
