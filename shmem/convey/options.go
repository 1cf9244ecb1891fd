package convey

import (
	"fmt"

	"github.com/farside/farside/internal/coll"
)

const (
	defaultRouteAbove = 64

	// By default, one buffer for each outLink adds up to bufferBudget, within bounds.
	bufferBudget     = 512 << 10
	minDefaultBuffer = 8 << 10
	maxDefaultBuffer = 64 << 10

	minBuffer = 64
	maxBuffer = 64 << 20
)

// An Option adjusts a conveyor. Every PE must give the same ones.
type Option struct{ apply func(*options) error }

type options struct {
	bufferSize int // 0 chooses one
	routeAbove int
}

// BufferSize sets the size of each buffer, from 64 bytes to 64 MiB. It is raised if one message of
// a typed conveyor would not fit. The default is 64 KiB, and falls to 8 KiB as neighbours multiply.
func BufferSize(bytes int) Option {
	return Option{func(o *options) error {
		if bytes < minBuffer || bytes > maxBuffer {
			return invalid("a buffer size of %d is not from %d to %d bytes", bytes, minBuffer, maxBuffer)
		}
		o.bufferSize = bytes
		return nil
	}}
}

// RouteAbove sends messages through an intermediate PE if the team has more than that many PEs.
// The default is 64.
func RouteAbove(pes int) Option {
	return Option{func(o *options) error {
		if pes < 0 {
			return invalid("cannot route above %d PEs", pes)
		}
		o.routeAbove = pes
		return nil
	}}
}

// A shape is what the PEs of a conveyor must agree on.
type shape struct {
	grid
	itemSize  int // 0 for messages of any length
	frameSize int
}

func newShape(pes, itemSize int, opts []Option) (shape, error) {
	o := options{routeAbove: defaultRouteAbove}
	for _, opt := range opts {
		if opt.apply == nil {
			continue
		}
		if err := opt.apply(&o); err != nil {
			return shape{}, err
		}
	}
	g := newGrid(pes, pes > o.routeAbove)
	if o.bufferSize == 0 {
		o.bufferSize = min(max(bufferBudget/g.maxOutLinks(), minDefaultBuffer), maxDefaultBuffer)
	}
	return shape{g, itemSize, padded(max(o.bufferSize, payloadStart+itemSize))}, nil
}

func (s shape) arguments(element coll.Element) coll.Arguments {
	return coll.Arguments{
		Digest:   coll.Digest(0, s.itemSize, s.frameSize, s.firstHops()),
		Element:  element,
		Describe: func() string { return "a conveyor with " + s.String() },
	}
}

func (s shape) String() string {
	messages, hops := "messages of any length", "one hop"
	if s.itemSize != 0 {
		messages = fmt.Sprintf("%d-byte messages", s.itemSize)
	}
	if s.routed {
		hops = "two hops"
	}
	return fmt.Sprintf("%s, %d-byte buffers and %s", messages, s.frameSize, hops)
}
