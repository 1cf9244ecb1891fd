package offload

import (
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

const (
	// splitMin is the least that is worth a round trip to split with the target.
	splitMin = 256 << 10
	// maxHalf bounds the time for which the target's responder does nothing else.
	maxHalf = 2 << 20
)

// leaked keeps from the collector the buffers that a lost target might still write.
var leaked sync.Map

// A secondHalf asks the target to copy between its region and the origin's memory.
// It is on the data path, and stays on one host, so it travels as it lies in memory.
type secondHalf struct {
	region         uint64
	offset, length int64
	addr, nameAt   uint64 // in the origin
	put            uint64 // not zero if the data goes to the region
}

func splits(buffer []byte) bool { return len(buffer) >= splitMin && !sys.OnStack(buffer) }

// copySplit copies the first half of each piece while the target copies the second.
// Whatever the target declines is done here.
func (x *crossMemory) copySplit(c *am.Context, op *am.Op, far processMemory) error {
	for buffer, offset := localBuffer(op), op.Offset; len(buffer) > 0; {
		piece := buffer[:min(len(buffer), 2*maxHalf)]
		half := len(piece) / 2 &^ 63
		theirs := secondHalf{region: op.Region, offset: offset + int64(half), length: int64(len(piece) - half), nameAt: x.nameAddress()}
		if theirs.addr = sys.Address(piece[half:]); far.written {
			theirs.put = 1
		}
		var done []byte
		call := x.messages.NewCall()
		notSent := c.StartCall(op.Rank, am.CopyHandler, apply.BytesOf(&theirs), &done, &call.Request)
		err := far.copy(piece[:half])
		if lost := x.messages.EndCall(call, notSent, nil); lost != nil {
			leaked.Store(&piece[0], nil)
			return lost
		}
		if far.addr += uint64(half); len(done) == 0 && err == nil {
			err = far.copy(piece[half:])
		}
		if err != nil {
			return err
		}
		buffer, offset, far.addr = buffer[len(piece):], offset+int64(len(piece)), far.addr+uint64(theirs.length)
	}
	return nil
}

// serveSecondHalf is the target's part. It answers with nothing unless it has done it.
func (x *crossMemory) serveSecondHalf(from int, request []byte) []byte {
	var h secondHalf
	if copy(apply.BytesOf(&h), request) != len(apply.BytesOf(&h)) || h.length > maxHalf || x.job.Lanes(from).Offload != transport.CrossMemory {
		return nil
	}
	state := x.permission(from)
	if state.Load() == untried {
		x.try(from, h.nameAt)
	}
	mem := x.space.Find(h.region).Span(h.offset, h.length)
	if mem == nil || state.Load() != permitted || (processMemory{x.job.PID(from), h.addr, h.put == 0}).copy(mem) != nil {
		return nil
	}
	return []byte{1}
}
