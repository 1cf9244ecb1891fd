package engine

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/delay"
	"github.com/farside/farside/internal/transport/shm"
	"github.com/farside/farside/internal/transport/tcp"
	"github.com/farside/farside/internal/transport/verbs"
)

// drivers are opened when a connection first needs them.
type drivers struct {
	mu     sync.Mutex
	byKind [transport.KindCount]*driver
	closed bool
}

type driver struct {
	transport.Poller
	delayed *delay.Poller // nil unless debug.delay is set
}

// pollCosts is what one empty poll counts for, in spins. A spin should outlast a round trip.
var pollCosts = [transport.KindCount]int32{transport.Shm: 1, transport.Verbs: 6, transport.TCP: 12}

func (p *Pool) openDriver(kind transport.Kind) (transport.Poller, error) {
	switch kind {
	case transport.Shm:
		return shm.Open(config.ShmQueue.Get(p.settings))
	case transport.TCP:
		return tcp.Open(config.TCPCongestion.Get(p.settings))
	case transport.Verbs:
		return verbs.Open(p.rank, p.settings, p.hooks, p.Logger("verbs"))
	default:
		return nil, errors.New("no transport that both ranks have reaches it")
	}
}

// driver returns the driver of a kind, and starts the agent with the first.
func (p *Pool) driver(kind transport.Kind) (*driver, error) {
	all := &p.drivers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return nil, ErrClosed
	}
	if d := all.byKind[kind]; d != nil {
		return d, nil
	}
	poller, err := p.openDriver(kind)
	if err != nil {
		return nil, err
	}
	d := &driver{Poller: poller}
	if seed := config.DebugDelay.Get(p.settings); seed != 0 {
		d.delayed = delay.New(poller, uint64(seed), uint64(p.rank), p.agent.alert)
		poller = d.delayed
	}
	all.byKind[kind] = d
	p.lockPolling()
	p.pollers = append(p.pollers, poller)
	p.polling.Unlock()
	p.pollCost.Add(pollCosts[kind])
	p.log.Info("opened a transport", "transport", kind, "threads", p.tuning.threads)
	if !p.served.Load() {
		err = p.startAgent()
		p.served.Store(true)
	}
	return d, err
}

func (d *driver) wrap(conn transport.Conn) transport.Conn {
	if d.delayed != nil {
		return d.delayed.Wrap(conn)
	}
	return conn
}

// dial connects an endpoint, on a goroutine of its own.
func (e *endpoint) dial() {
	p := e.pool
	d, conn, err := p.connect(e.rank, e.path)
	if err != nil {
		e.fail(p.unreachable(e.rank, err))
		return
	}
	oneSided, _ := conn.(transport.OneSided)
	e.attach(d.wrap(conn), oneSided)
	p.connected()
}

func (p *Pool) connect(rank int, kind transport.Kind) (d *driver, conn transport.Conn, err error) {
	if d, err = p.driver(kind); err != nil {
		return nil, nil, ownFault{err}
	}
	if rank != p.rank {
		if err := p.mesh.Connect(rank); err != nil {
			return nil, nil, err
		}
	}
	switch maker := d.Poller.(type) {
	case transport.SocketDriver:
		var socket int
		if socket, err = p.mesh.Socket(rank, oob.Purpose(kind), kind == transport.TCP); err == nil {
			conn, err = maker.Adopt(socket, true)
		}
	case transport.Driver:
		conn, err = maker.Dial(p.ctx, rank, func(offer []byte) ([]byte, error) {
			if rank == p.rank {
				return p.answerOffer(rank, offer)
			}
			reply, err := p.mesh.Call(rank, topicOffer, offer)
			return reply.Payload, err
		})
	}
	return d, conn, err
}

// acceptSocket is the other end of connect, for a socket driver.
func (p *Pool) acceptSocket(from int, kind transport.Kind, socket int) error {
	if kind != p.peers[from].lanes.Short || kind == transport.Verbs {
		_ = unix.Close(socket)
		return nil
	}
	d, err := p.driver(kind)
	if err != nil {
		_ = unix.Close(socket)
		return ownFault{err}
	}
	conn, err := d.Poller.(transport.SocketDriver).Adopt(socket, false)
	if err == nil {
		p.admit(from, d.wrap(conn))
	}
	return err
}

// answerOffer is the other end of connect, for verbs.
func (p *Pool) answerOffer(from int, offer []byte) ([]byte, error) {
	if p.rdma == nil {
		return nil, fmt.Errorf("rank %d does not use verbs", p.rank)
	}
	d, err := p.driver(transport.Verbs)
	if err != nil {
		return nil, err
	}
	conn, reply, err := d.Poller.(transport.Driver).Answer(from, offer)
	if err == nil {
		p.admit(from, d.wrap(conn))
	}
	return reply, err
}

// admit starts to execute what arrives on a connection.
func (p *Pool) admit(from int, conn transport.Conn) {
	in := &inlet{pool: p, rank: from, conn: conn}
	in.direct, _ = conn.(transport.DirectReader)
	in.primer, _ = conn.(transport.Primer)
	p.lockPolling()
	if p.inlets == nil {
		p.inlets = map[*inlet]struct{}{}
	}
	p.inlets[in] = struct{}{}
	conn.Watch(in)
	if p.PeerErr(from) != nil {
		in.close()
	}
	in.Ready()
	p.polling.Unlock()
	p.connected()
}

// connected makes the agent and the sleepers look at a new connection.
func (p *Pool) connected() {
	p.agent.kick()
	p.rouseAll()
}
