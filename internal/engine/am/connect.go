package am

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/delay"
)

// drivers are opened when a connection first needs them.
type drivers struct {
	mu     sync.Mutex
	byLane [transport.MaxProviders]*driver
	failed [transport.MaxProviders]error // why a lane's did not open
	closed bool
}

type driver struct {
	transport.Driver
	delayed *delay.Driver // nil unless debug.delay is set
}

// Driver returns a lane's driver, which it opens if need be.
func (l *Layer) Driver(lane transport.Lane) (transport.Driver, error) {
	d, err := l.driver(lane)
	if err != nil {
		return nil, err
	}
	return d.Driver, nil
}

func (l *Layer) driver(lane transport.Lane) (*driver, error) {
	if lane == transport.NoLane {
		return nil, errors.New("no transport that both ranks have reaches it")
	}
	all, j := &l.drivers, l.job
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return nil, job.ErrClosed
	}
	if d := all.byLane[lane]; d != nil || all.failed[lane] != nil {
		return d, all.failed[lane]
	}
	provider := j.Providers[lane]
	polled, err := provider.Open(transport.Env{
		Rank: j.Rank(), Settings: j.Settings, Hooks: l.memHooks, Log: j.Log.With("component", provider.Name()),
		Address: func(rank int) []byte { return j.DriverAddress(lane, rank) },

		Size: j.Size(), LocalRank: l.localRank(), LocalRanks: j.Locality().OnMachine, Optional: l.Optional(lane),
		Call:    func(rank int, request []byte) ([]byte, error) { return l.callDriver(rank, lane, request) },
		GivenUp: func(rank int) bool { return j.PeerErr(rank) != nil },

		OneMachine: j.Locality().OnMachine == j.Size(),
	})
	if err != nil {
		all.failed[lane] = err
		return nil, err
	}
	d := &driver{Driver: polled}
	if seed := config.DebugDelay.Get(j.Settings); seed != 0 {
		d.delayed = delay.New(polled, uint64(seed), uint64(j.Rank()), l.loop.Alert)
		polled = d.delayed
	}
	all.byLane[lane] = d
	j.Logger().Info("opened a transport", "transport", provider.Name(), "threads", config.Threads.Get(j.Settings))
	return d, l.loop.AddDriver(polled, j.Caps(lane).PollCost)
}

func (l *Layer) localRank() (n int) {
	for rank := range l.job.Rank() {
		if l.job.SameHost(rank) {
			n++
		}
	}
	return n
}

// RefuseDrivers makes sure that no driver is being opened, or ever will be.
func (l *Layer) RefuseDrivers() {
	l.drivers.mu.Lock()
	defer l.drivers.mu.Unlock()
	l.drivers.closed = true
}

func (d *driver) wrap(conn transport.Conn) transport.Conn {
	if d.delayed != nil {
		return d.delayed.Wrap(conn)
	}
	return conn
}

// dial connects an endpoint, on a goroutine of its own.
func (e *Endpoint) dial() {
	l := e.layer
	var d *driver
	var conn transport.Conn
	var err error
	lane := e.worker.lane
	if lane == transport.NoLane {
		d, conn, lane, err = l.connectOrFallBack(e.rank)
	} else {
		d, conn, err = l.connect(e.rank, lane)
	}
	if err != nil {
		e.fail(l.job.Unreachable(e.rank, err))
		return
	}
	oneSided, _ := conn.(transport.OneSided)
	if lane != e.lane {
		e.mu.Lock()
		e.caps, oneSided = l.job.Caps(lane), nil // the keys are another transport's
		e.mu.Unlock()
	}
	_, hasSocket := d.Driver.(transport.SocketDriver)
	e.attach(d.wrap(conn), oneSided, hasSocket)
	if hasSocket { // a crowded target may have said so while nothing watched the socket, and an edge is reported only once
		l.loop.Lock()
		e.Ready()
		l.loop.Unlock()
	}
	l.loop.Connected()
}

func (l *Layer) connect(rank int, lane transport.Lane) (d *driver, conn transport.Conn, err error) {
	if d, err = l.driver(lane); err != nil {
		return nil, nil, job.OwnFault(err)
	}
	switch maker := d.Driver.(type) {
	case transport.SocketDriver:
		var socket int
		if socket, err = l.job.Socket(rank, lane); err == nil {
			conn, err = maker.Adopt(socket, true)
		}
	case transport.ExchangeDriver:
		if err := l.job.Connect(rank); err != nil {
			return nil, nil, err
		}
		conn, err = maker.Dial(l.job.Context(), rank, func(offer []byte) ([]byte, error) { return l.callDriver(rank, lane, offer) })
	default:
		err = job.OwnFault(fmt.Errorf("%s cannot make connections", l.job.Providers[lane].Name()))
	}
	return d, conn, err
}

// callDriver carries a request to the Answer of a rank's driver.
func (l *Layer) callDriver(rank int, lane transport.Lane, request []byte) ([]byte, error) {
	var reply job.Reply
	var err error
	if request = append([]byte{byte(lane)}, request...); rank == l.job.Rank() {
		reply, err = l.serveConnect(rank, request)
	} else {
		reply, err = l.job.Call(rank, job.TopicConnect, request)
	}
	return reply.Payload, err
}

// accepting returns the driver that a rank's connection asks for, if it is of kind D and that rank may use it.
func accepting[D transport.Driver](l *Layer, from int, lane transport.Lane) (d *driver, maker D, err error) {
	if !l.job.Route(from).Carries(lane) {
		return nil, maker, fmt.Errorf("rank %d asked rank %d for a transport that they do not use", from, l.job.Rank())
	}
	if d, err = l.driver(lane); err != nil {
		return nil, maker, job.OwnFault(err)
	}
	maker, ok := d.Driver.(D)
	if !ok {
		return nil, maker, fmt.Errorf("rank %d connected to %s in the wrong way", from, l.job.Providers[lane].Name())
	}
	return d, maker, nil
}

// acceptSocket is the other end of connect, for a socket driver.
func (l *Layer) acceptSocket(from int, lane transport.Lane, socket int) error {
	d, maker, err := accepting[transport.SocketDriver](l, from, lane)
	if err != nil {
		_ = unix.Close(socket)
		return err
	}
	conn, err := maker.Adopt(socket, false)
	if err == nil {
		l.respond(from, lane, d.wrap(conn), true)
	}
	return err
}

// serveConnect is the other end of connect, for a driver that exchanges addresses. The lane comes first.
func (l *Layer) serveConnect(from int, offer []byte) (job.Reply, error) {
	if len(offer) == 0 {
		return job.Reply{}, errors.New("an empty offer")
	}
	lane := transport.Lane(offer[0])
	d, maker, err := accepting[transport.ExchangeDriver](l, from, lane)
	if err != nil {
		return job.Reply{}, err
	}
	conn, reply, err := maker.Answer(from, offer[1:])
	if err == nil && conn != nil {
		l.respond(from, lane, d.wrap(conn), false)
	}
	return job.Reply{Payload: reply, FD: -1}, err
}

// respond starts to execute what arrives on a connection.
func (l *Layer) respond(from int, lane transport.Lane, conn transport.Conn, hasSocket bool) {
	r := &responder{layer: l, rank: from, conn: conn, used: true, tentative: !hasSocket && l.Optional(lane)}
	r.reader, _ = conn.(transport.DirectReader)
	r.primer, _ = conn.(transport.Primer)
	l.loop.Lock()
	l.responders[r] = struct{}{}
	if conn.Watch(r); hasSocket {
		r.release = l.job.CountSocket(from, r.closeIfIdle)
	}
	if l.job.PeerErr(from) != nil {
		r.close()
	}
	r.Ready()
	l.loop.Unlock()
	l.loop.Connected()
}
