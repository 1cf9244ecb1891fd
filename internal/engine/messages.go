package engine

import (
	"cmp"
	"fmt"

	"github.com/farside/farside/internal/engine/am"
)

// Send sends head and body as one message to another rank, after the context's earlier operations
// to it. Both are reusable on return. Messages with one sender and tag arrive in order, and
// no flush waits for them. The handler with that tag takes it if there is one, and otherwise [Pool.Receive].
func (c *Context) Send(rank int, tag uint64, head, body []byte) error {
	if err := c.beginMessage(rank, tag, len(head)+len(body)); err != nil {
		return err
	}
	return c.queues.SendMessage(rank, tag, head, body)
}

// Call runs a handler of a rank, after the context's earlier operations to it, and waits
// for the result. The error is [ErrRange] if there is no such handler.
func (c *Context) Call(rank int, id uint64, request []byte) ([]byte, error) {
	if err := c.beginMessage(rank, id, len(request)); err != nil {
		return nil, err
	}
	return c.queues.Call(rank, id, request)
}

// beginMessage is issue for a message, which names no memory and has only one way to go.
func (c *Context) beginMessage(rank int, tag uint64, n int) error {
	if n > MaxMessage {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", n, MaxMessage)
	}
	if !c.queues.Idle() {
		if err := cmp.Or(c.releaseDelayed(SyncFence, rank), c.queues.Fence(rank)); err != nil {
			return err
		}
	}
	if observers := c.pool.observers.each(); observers != nil && rank != c.pool.Rank() {
		op := Op{Kind: am.Message, Internal: true, Fenced: true, Rank: rank, Region: tag, Bytes: int64(n)}
		observeReturn(observers, &op, observeOp(observers, &op, c.pathOf(rank, new(route))))
	}
	return nil
}
