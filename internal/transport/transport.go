// Package transport is the contract between the engine and whatever carries its bytes,
// and the rule that chooses among carriers. Package providers lists those that exist.
//
// A transport knows nothing of the wire protocol. It supplies reliable, ordered byte streams
// that never block. Abilities beyond that are optional interfaces, resolved once per connection.
package transport

import "context"

// A Conn is a reliable, ordered, two-way byte stream. No method blocks.
//
// The engine never calls two methods of one Conn at once, but it does call them while another
// goroutine is in the driver's Poll or in a method of another Conn.
// An error from any method means that the stream is broken for good.
type Conn interface {
	// Send takes as much of head, and then of body, as fits, and returns the total that it took.
	// What it took is delivered with no further call, and neither slice is kept.
	// After a short count, the handler is called when there is room again.
	Send(head, body []byte) (int, error)

	// Peek returns some of the bytes that have arrived, or none. Message boundaries are not kept.
	// The bytes stay valid until Consume, and a faulty peer may still be able to change them.
	// After an empty result, the handler is called when more arrive.
	Peek() ([]byte, error)

	// Consume discards the first n bytes of the last Peek.
	Consume(n int)

	// Watch names the handler that Poll calls for this stream. It is called once, before the rest.
	Watch(h Handler)

	// Close releases the stream. What Send took still reaches a peer that is alive, provided
	// that the driver is polled until its own Close. Afterwards no buffer of the caller is touched.
	Close()
}

// A Handler is told that its Conn may have bytes, room, completions or an error.
// Spurious calls are harmless.
type Handler interface {
	// Ready may call any method of the Conn, so a driver holds no lock of the Conn's around it.
	Ready()
}

// A Driver watches the connections of one transport for one rank.
// Poll and Arm are called by one goroutine at a time.
type Driver interface {
	// Poll calls the handler of each connection that needs it, and reports whether there was one.
	Poll() bool

	// Arm asks that WakeFD become readable at the next event. It returns false if one is
	// already waiting, in which case the caller polls instead of sleeping.
	Arm() bool

	// WakeFD is the descriptor that the progress thread sleeps on. Poll or Arm drains it.
	WakeFD() int

	// Close lets the connections' last bytes leave, for as long as ctx allows, and releases everything.
	Close(ctx context.Context)
}

// A Disarmer is a Driver that can take an Arm back, so that events wake nobody until the next.
type Disarmer interface {
	// Disarm is called by one goroutine at a time, as Poll and Arm are, whether armed or not.
	// The next Poll looks at every connection, as it does after Arm.
	Disarm()
}

// A SocketDriver makes each connection out of an authenticated socket.
type SocketDriver interface {
	Driver

	// Adopt takes over a connected socket, even when it fails. It may be called concurrently with
	// anything, and may wait briefly for the other end's Adopt.
	Adopt(socket int, dialed bool) (Conn, error)
}

// An ExchangeDriver makes its own connections, once their two ends have exchanged addresses.
// Dial and Answer may be called concurrently with anything.
type ExchangeDriver interface {
	Driver

	// Dial connects to a rank, and may block until ctx ends. exchange carries an offer to that
	// rank's Answer over an authenticated out-of-band channel, and returns its reply.
	Dial(ctx context.Context, rank int, exchange Exchange) (Conn, error)

	// Answer is the other end of Dial. It must not wait for the peer.
	// It is also the other end of [Env.Call], for which it returns no connection.
	Answer(rank int, offer []byte) (conn Conn, reply []byte, err error)
}

// Exchange carries a few bytes to the peer's [ExchangeDriver.Answer] and returns the reply.
type Exchange func(offer []byte) (reply []byte, err error)

// A ZeroCopySender is a Conn that can send bulk data without copying it.
type ZeroCopySender interface {
	// SendZeroCopy is Send, except that body's memory is still read until the peer has received it.
	// After a short count, the next call is SendZeroCopy with the rest.
	SendZeroCopy(head, body []byte) (int, error)
}

// A Primer is a Conn whose Send is quicker if it has a moment's notice.
type Primer interface {
	// Prime says that a Send is likely within some tens of nanoseconds. It is only a hint.
	Prime()
}

// A DirectReader is a Conn that can deliver bulk data without passing it through its own buffer.
type DirectReader interface {
	// ReadInto is Peek, a copy to dst and Consume. Only call it when the last Peek is used up.
	ReadInto(dst []byte) (int, error)
}
