package cluster

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

// A fabric is a transport between the ranks of one process. As an RDMA transport may, it has an address for each rank.
type fabric struct {
	rank   int
	offers *sync.Map // the two ranks and a number → the *stream that answers
}

// addressSize is about that of a libfabric endpoint.
const addressSize = 32

func addressOf(rank int) []byte { return fmt.Appendf(nil, "%*d", addressSize, rank) }

func (fabric) Name() string { return "simulated" }

func (fabric) Offer(*config.Settings) transport.Abilities {
	return transport.Messages | transport.Network
}

func (f fabric) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	return transport.Caps{Abilities: f.Offer(s), PollCost: 1}, addressOf(f.rank), nil
}

func (f fabric) Open(env transport.Env) (transport.Driver, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return &driver{fabric: f, address: env.Address, wake: wake}, err
}

type driver struct {
	fabric
	address func(rank int) []byte

	mu    sync.Mutex // also guards the streams' arrived and handler
	wake  int        // an eventfd, or -1 once closed
	armed bool
	ready []*stream
	dials uint32
}

type stream struct {
	driver  *driver
	other   *stream
	handler transport.Handler
	arrived []byte
}

type offer struct{ from, number uint32 }

func (d *driver) Dial(_ context.Context, rank int, exchange transport.Exchange) (transport.Conn, error) {
	if got := d.address(rank); string(got) != string(addressOf(rank)) {
		return nil, fmt.Errorf("rank %d seems to have the address %q", rank, got)
	}
	d.mu.Lock()
	d.dials++
	number := d.dials
	d.mu.Unlock()
	s := &stream{driver: d}
	s.other = &stream{other: s}
	d.offers.Store(offer{uint32(d.rank), number}, s.other)
	_, err := exchange(binary.LittleEndian.AppendUint32(nil, number))
	return s, err
}

func (d *driver) Answer(rank int, number []byte) (transport.Conn, []byte, error) {
	found, _ := d.offers.LoadAndDelete(offer{uint32(rank), binary.LittleEndian.Uint32(number)})
	s := found.(*stream)
	s.driver = d
	return s, nil, nil
}

func (d *driver) Poll() bool {
	d.mu.Lock()
	var handlers []transport.Handler
	for _, s := range d.ready {
		if s.handler != nil {
			handlers = append(handlers, s.handler)
		}
	}
	d.ready = d.ready[:0]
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
	d.armed = len(d.ready) == 0
	return d.armed
}

func (d *driver) WakeFD() int { return d.wake }

func (d *driver) Close(context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = unix.Close(d.wake)
	d.wake, d.armed = -1, false
}

func (s *stream) Send(head, body []byte) (int, error) {
	to, d := s.other, s.other.driver
	d.mu.Lock()
	defer d.mu.Unlock()
	to.arrived, d.ready = append(append(to.arrived, head...), body...), append(d.ready, to)
	if d.armed {
		d.armed = false
		_, _ = unix.Write(d.wake, []byte{1, 7: 0})
	}
	return len(head) + len(body), nil
}

func (s *stream) Peek() ([]byte, error) {
	s.driver.mu.Lock()
	defer s.driver.mu.Unlock()
	return s.arrived, nil
}

func (s *stream) Consume(n int) {
	s.driver.mu.Lock()
	defer s.driver.mu.Unlock()
	s.arrived = s.arrived[n:]
}

func (s *stream) Watch(h transport.Handler) {
	s.driver.mu.Lock()
	defer s.driver.mu.Unlock()
	s.handler = h
}

func (s *stream) Close() {}
