package oob

import (
	"fmt"
	"time"
)

// beatsPerTimeout heartbeats in a row must go unanswered. Counting them, rather than reading
// the clock, means that a job which is suspended as a whole resumes unharmed.
const beatsPerTimeout = 10

func (m *Mesh) beat() {
	ticker := time.NewTicker(max(m.Timeout/(beatsPerTimeout+1), time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-ticker.C:
		}
		for _, l := range m.links() {
			if l.silentBeats.Inc() > beatsPerTimeout {
				l.end(fmt.Errorf("it has been silent for %v (peer_timeout)", m.Timeout))
			} else {
				l.send(heartbeat, 0, nil, -1)
			}
		}
	}
}
