package seams

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A fabric joins the ranks of one process. It is as unlike verbs as the contract allows: its keys use all 64 bits,
// its ranks have addresses of different lengths, it has no atomics, and a message overtakes every write before it.
// One mutex guards all of it.
type fabric struct {
	mu         sync.Mutex
	dialing    []*conn
	registered map[uint64][]byte
	nextKey    uint64
}

// provider is one rank's way to the fabric.
type provider struct {
	*fabric
	rank int
}

func addressOf(rank int) string { return strings.Repeat("port", rank+1) }

func (provider) Name() string { return "fabric" }

func (provider) Offer(*config.Settings) transport.Abilities {
	return transport.Messages | transport.Network | transport.RMA | transport.Revokes
}

func (p provider) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	return transport.Caps{Abilities: p.Offer(s), PollCost: 4}, []byte(addressOf(p.rank)), nil
}

func (p provider) Open(env transport.Env) (transport.Driver, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return &driver{fabric: p.fabric, env: env, wake: wake, due: map[*conn]bool{}}, err
}

type driver struct {
	*fabric
	env    transport.Env
	wake   int
	due    map[*conn]bool
	closed bool
}

func (d *driver) Dial(_ context.Context, rank int, exchange transport.Exchange) (transport.Conn, error) {
	if got := string(d.env.Address(rank)); got != addressOf(rank) {
		return nil, fmt.Errorf("rank %d has the address %q", rank, got)
	}
	c := &conn{driver: d}
	d.mu.Lock()
	d.dialing = append(d.dialing, c)
	offer := binary.LittleEndian.AppendUint32(nil, uint32(len(d.dialing)-1))
	d.mu.Unlock()
	_, err := exchange(offer)
	return c, err
}

func (d *driver) Answer(_ int, offer []byte) (transport.Conn, []byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &conn{driver: d, peer: d.dialing[binary.LittleEndian.Uint32(offer)]}
	c.peer.peer = c
	return c, nil, nil
}

func (d *driver) Poll() bool {
	d.mu.Lock()
	var handlers []transport.Handler
	for c := range d.due {
		if c.moveOne(); len(c.moves) == 0 {
			delete(d.due, c)
		}
		if c.handler != nil {
			handlers = append(handlers, c.handler)
		}
	}
	d.mu.Unlock()
	for _, h := range handlers {
		h.Ready()
	}
	return len(handlers) > 0
}

func (d *driver) Arm() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _ = unix.Read(d.wake, make([]byte, 8))
	return len(d.due) == 0
}

func (d *driver) WakeFD() int { return d.wake }

func (d *driver) Close(context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	_ = unix.Close(d.wake)
}

type registration struct {
	*fabric
	key uint64
}

func (d *driver) Register(mem []byte) (transport.Registration, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nextKey++
	key := d.nextKey << 40
	d.registered[key] = mem
	return registration{d.fabric, key}, nil
}

func (r registration) Key() uint64 { return r.key }

func (r registration) Revoke() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.registered, r.key)
	return nil
}

type conn struct {
	*driver
	peer    *conn
	handler transport.Handler
	arrived []byte

	moves           []func() // taken, and carried out one for each poll of the origin
	taken, complete uint64
}

func (c *conn) raise() {
	if c.due[c] = true; !c.closed {
		_, _ = unix.Write(c.wake, []byte{1, 7: 0})
	}
}

func (c *conn) moveOne() {
	if len(c.moves) > 0 {
		c.moves[0]()
		c.moves, c.complete = c.moves[1:], c.complete+1
	}
}

func (c *conn) Send(head, body []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peer.arrived = append(append(c.peer.arrived, head...), body...)
	c.peer.raise()
	return len(head) + len(body), nil
}

func (c *conn) Peek() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.arrived, nil
}

func (c *conn) Consume(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arrived = c.arrived[n:]
}

func (c *conn) Watch(h transport.Handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handler = h
}

func (c *conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.moves, c.handler = nil, nil
}

func (c *conn) take(at transport.RemoteAddr, n int, move func(remote []byte)) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mem, ok := c.registered[at.Key]
	if !ok {
		return 0, fmt.Errorf("nothing has the key %#x", at.Key)
	}
	remote := mem[at.Addr-sys.Address(mem):][:n]
	c.moves, c.taken = append(c.moves, func() { move(remote) }), c.taken+1
	c.raise()
	return n, nil
}

func (c *conn) Write(src []byte, at transport.RemoteAddr) (n int, copied bool, err error) {
	data := bytes.Clone(src)
	n, err = c.take(at, len(data), func(remote []byte) { copy(remote, data) })
	return n, true, err
}

func (c *conn) Read(dst []byte, at transport.RemoteAddr) (int, error) {
	return c.take(at, len(dst), func(remote []byte) { copy(dst, remote) })
}

func (*conn) FetchAdd(*uint64, transport.RemoteAddr, uint64) (bool, error) {
	return false, errors.ErrUnsupported
}

func (*conn) CompareSwap(*uint64, transport.RemoteAddr, uint64, uint64) (bool, error) {
	return false, errors.ErrUnsupported
}

func (*conn) Post() error { return nil }

func (c *conn) Progress() (taken, complete uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.taken, c.complete, nil
}
