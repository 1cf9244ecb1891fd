package ofi

const (
	// shortPayload is the size of the smaller buffers. A quiet connection keeps its last message for up to two sweeps.
	shortPayload = 512
	// maxSpare bounds the buffers of each size that are kept for reuse.
	maxSpare = 4 * window
)

// A payloadPool has the buffers of the connections' windows, in both directions.
type payloadPool struct{ short, long payloadClass }

type payloadClass struct {
	spare [][]byte
	inUse int
}

func (p *payloadPool) classOf(n int) (_ *payloadClass, size int) {
	if n <= shortPayload {
		return &p.short, shortPayload
	}
	return &p.long, maxPayload
}

func (p *payloadPool) copyOf(payload []byte) (buffer []byte) {
	class, size := p.classOf(len(payload))
	if n := len(class.spare); n > 0 {
		buffer, class.spare = class.spare[n-1], class.spare[:n-1]
	} else {
		buffer = make([]byte, 0, size)
	}
	class.inUse++
	return append(buffer, payload...)
}

// recycle empties a place in a window.
func (p *payloadPool) recycle(place *[]byte) {
	if *place == nil {
		return
	}
	class, _ := p.classOf(len(*place))
	if class.inUse--; len(class.spare) < maxSpare {
		class.spare = append(class.spare, (*place)[:0])
	}
	*place = nil
}

// scarce reports that a sender should ask to be acknowledged at once, so that many peers do not each hold half a window.
func (p *payloadPool) scarce() bool { return p.long.inUse > maxSpare/2 }
