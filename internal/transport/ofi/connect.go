package ofi

import (
	"context"
	"fmt"
	"time"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// optionalPatience is how long Dial waits for the fabric when another transport can take over.
const optionalPatience = 5 * time.Second

// Dial implements [transport.ExchangeDriver].
func (d *driver) Dial(ctx context.Context, rank int, exchange transport.Exchange) (transport.Conn, error) {
	c, mine, err := d.newConn(rank)
	if err != nil {
		return nil, err
	}
	reply, err := exchange(mine)
	if err == nil {
		err = c.connect(reply)
	}
	if err == nil {
		err = c.greet(ctx)
	}
	if err != nil {
		c.abandon(err)
		return nil, err
	}
	return c, nil
}

// Answer implements [transport.ExchangeDriver].
func (d *driver) Answer(rank int, request []byte) (transport.Conn, []byte, error) {
	if isInquiry(request) {
		reply, err := d.answerInquiry(rank, request)
		return nil, reply, err
	}
	c, mine, err := d.newConn(rank)
	if err != nil {
		return nil, nil, err
	}
	if err := c.connect(request); err != nil {
		c.abandon(err)
		return nil, nil, err
	}
	d.mu.Lock()
	defer d.unlock()
	if !d.agent && d.halted == nil { // nobody else may poll before the dialler gives up
		d.background.Go(func() {
			ctx, cancel := d.withPatience(context.Background())
			defer cancel()
			d.await(ctx, func() bool { return c.err != nil || c.closed || c.heard && c.held == 0 })
		})
	}
	return c, mine, nil
}

// newConn returns a connection that has no peer yet, and its offer.
func (d *driver) newConn(rank int) (*conn, []byte, error) {
	c := &conn{driver: d, rank: rank, token: random()}
	d.mu.Lock()
	defer d.unlock()
	if d.halted != nil {
		return nil, nil, d.blame(rank, d.halted)
	}
	d.conns[c.token] = c
	return c, offer{c.token, d.agent, d.info.Provider, d.endpoint.Name()}.encode(), nil
}

func (c *conn) connect(encoded []byte) error {
	d := c.driver
	theirs, err := decodeOffer(encoded)
	if err == nil && theirs.provider != d.info.Provider {
		err = fmt.Errorf("it uses the provider %s: set ofi.provider alike on every host", theirs.provider)
	}
	d.mu.Lock()
	defer d.unlock()
	peer, known := d.peers[c.rank]
	if err == nil && !known && d.halted == nil {
		if peer, err = d.endpoint.Insert(theirs.name); err == nil {
			d.peers[c.rank] = peer
		}
	}
	if err != nil {
		c.fail(err)
	}
	c.peer, c.peerToken, c.peerHasAgent = peer, theirs.token, theirs.agent
	return c.err
}

// patience is how long the fabric has to carry a first message, or 0 for ever.
func (d *driver) patience() time.Duration {
	if d.env.Optional && (d.peerTimeout == 0 || d.peerTimeout > optionalPatience) {
		return optionalPatience
	}
	return d.peerTimeout
}

func (d *driver) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	if d.patience() == 0 {
		return context.WithCancel(ctx)
	}
	return sys.WithRunningTimeout(ctx, d.patience())
}

// greet waits for the peer to answer a probe. If the probe is lost, the sweep sends another.
func (c *conn) greet(ctx context.Context) (err error) {
	d := c.driver
	d.mu.Lock()
	c.greeting = true
	c.sendControl(true)
	d.unlock()
	limited, cancel := d.withPatience(ctx)
	defer cancel()
	var cause error
	answered := d.await(limited, func() bool {
		if !c.heard && d.env.GivenUp(c.rank) {
			c.fail(errClosed)
		}
		err, cause = c.err, c.liveness.cause
		return c.heard || err != nil
	})
	switch {
	case answered:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return d.blame(c.rank, withCause(fmt.Sprintf("no answer in %v: the fabric does not join the two hosts (see ofi.domain)", d.patience()), cause))
}
