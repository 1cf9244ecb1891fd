package oob

import (
	"context"
	"maps"
	"slices"
	"time"
)

// A message is one that is kept, to be sent on links that do not exist yet.
type message struct {
	form    form // 0 for none
	topic   Topic
	payload []byte
}

func (l *link) leave(parting message) {
	if parting.form != 0 {
		l.send(parting.form, parting.topic, parting.payload, -1)
	}
	l.end(ErrClosed)
}

// Drop gives a rank up for good: its links end, and so do the calls that are being made to it.
// The notice goes on every link, those that are made later included.
func (m *Mesh) Drop(rank int, cause error, topic Topic, payload []byte) {
	m.mu.Lock()
	m.standing = append(m.standing, message{notice, topic, payload})
	m.callsTo(rank).cancel(cause)
	m.mu.Unlock()
	for _, l := range m.links() {
		if l.send(notice, topic, payload, -1); l.rank == rank {
			l.end(cause)
		}
	}
}

// calls is the context of this rank's calls to one other. It ends when that one is dropped.
type calls struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (m *Mesh) callsTo(rank int) calls {
	c, ok := m.calls[rank]
	if !ok {
		c.ctx, c.cancel = context.WithCancelCause(m.ctx)
		m.calls[rank] = c
	}
	return c
}

// handshakeGrace is how long a goodbye waits for calls that are under way. The other end of
// one may already count it as a link, and would take its silent end for a failure.
const handshakeGrace = 2 * time.Second

// SayGoodbye ends every link in a way that peers do not take for a failure.
func (m *Mesh) SayGoodbye() {
	dialing := m.endLinks(message{form: goodbye})
	if len(dialing) > 0 {
		defer time.AfterFunc(handshakeGrace, m.cancel).Stop()
	}
	for _, over := range dialing {
		<-over
	}
}

// Announce sends a last notice on every link, and to whoever calls before Close.
// Calls stay pending until GiveUp, so that the caller can first record why they end.
func (m *Mesh) Announce(topic Topic, payload []byte) {
	m.mu.Lock()
	if !m.closing {
		m.parting = message{notice, topic, payload}
	}
	m.mu.Unlock()
	for _, l := range m.links() {
		l.send(notice, topic, payload, -1)
	}
}

// GiveUp ends every link, and with that every call.
func (m *Mesh) GiveUp() {
	m.endLinks(message{})
	m.cancel()
}

func (m *Mesh) endLinks(parting message) (dialing []chan struct{}) {
	m.mu.Lock()
	if m.closing = true; m.parting.form == 0 {
		m.parting = parting
	}
	parting, dialing = m.parting, slices.Collect(maps.Values(m.dialing))
	m.mu.Unlock()
	for _, l := range m.links() {
		l.leave(parting)
	}
	return dialing
}

// Close gives up what is left, stops listening and waits for the mesh's goroutines.
func (m *Mesh) Close() {
	m.GiveUp()
	for _, listener := range m.Listeners {
		_ = listener.Close()
	}
	m.accepting.Wait()
	m.mu.Lock()
	for _, c := range m.lobby {
		_ = c.conn.Close()
	}
	m.mu.Unlock()
	m.tasks.Wait()
}
