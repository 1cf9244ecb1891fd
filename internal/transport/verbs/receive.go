//go:build cgo

package verbs

import (
	"errors"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const (
	chunkBuffers = 128 // 1 MiB
	maxChunks    = 8

	// receiveID marks the completions of receives. The rest of such an ID is the buffer's number.
	receiveID = 1 << 63
)

// A receivePool is the one receive queue that all of a rank's queue pairs share, and its buffers.
// It grows with the traffic, up to a bound, and not with the number of peers.
//
// Readers may hold half of the buffers, and get copies beyond that, so one that pauses starves nobody.
// If a burst takes the rest before this rank polls, the device tells the senders' devices to try again.
type receivePool struct {
	driver *driver
	srq    ibv.SRQ
	most   int // buffers that the queue has room for
	chunks [maxChunks]atomic.Pointer[arena]
	total  atomic.Int32
	held   atomic.Int32 // by connections

	growing sync.Mutex
	full    atomic.Bool
}

func (p *receivePool) open(d *driver) (err error) {
	chunks := min(maxChunks, d.device.SharedDepth/chunkBuffers)
	if limit, limited := lockLimit(); limited {
		chunks = max(1, min(chunks, int(limit/8/(chunkBuffers*bufferSize))))
	}
	p.driver, p.most = d, chunks*chunkBuffers
	if p.srq, err = d.domain.NewSRQ(p.most); err != nil {
		return explainQueue(err)
	}
	return p.grow(essential)
}

func (p *receivePool) grow(n need) error {
	first := int(p.total.Load())
	chunk, err := p.driver.newArena(chunkBuffers*bufferSize, ibv.LocalWrite, n)
	p.full.Store(err != nil || first+chunkBuffers == p.most)
	if err != nil {
		return err
	}
	p.chunks[first/chunkBuffers].Store(&chunk)
	p.total.Add(chunkBuffers)
	for i := 0; i < chunkBuffers && err == nil; i++ {
		err = p.post(first + i)
	}
	return err
}

func (p *receivePool) buffer(i int) []byte {
	return p.chunks[i/chunkBuffers].Load().buffer(i % chunkBuffers)
}

func (p *receivePool) post(i int) error {
	return p.srq.Post(receiveID|uint64(i), sys.Address(p.buffer(i)), bufferSize, p.chunks[i/chunkBuffers].Load().LocalKey)
}

// hold reports whether a connection may keep a buffer until its reader is done with it.
func (p *receivePool) hold() bool {
	scarce := func() bool { return p.held.Load() >= p.total.Load()/2 }
	if scarce() && !p.full.Load() {
		p.growing.Lock()
		if scarce() && !p.full.Load() {
			if err := p.grow(optional); err != nil {
				p.driver.log.Debug("verbs cannot add receive buffers", "error", err)
			}
		}
		p.growing.Unlock()
	}
	if scarce() {
		return false
	}
	p.held.Inc()
	return true
}

func (p *receivePool) close() (err error) {
	if p.srq != (ibv.SRQ{}) {
		err = p.srq.Close()
	}
	for i := range p.chunks {
		if chunk := p.chunks[i].Load(); chunk != nil {
			err = errors.Join(err, chunk.close())
		}
	}
	return err
}
