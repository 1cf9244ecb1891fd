package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/farside/farside/internal/config"
)

// drainTimeout bounds the wait for a transport's last bytes to leave.
const drainTimeout = 5 * time.Second

// Close drops one reference. The last is collective: it completes every worker's operations,
// meets the other ranks, and only then releases memory and connections.
// After a failure it releases at once, and returns the failure.
func (p *Pool) Close() error {
	p.mu.Lock()
	references := p.references
	p.references = max(references-1, 0)
	p.mu.Unlock()
	switch {
	case references == 0:
		return ErrClosed
	case references > 1:
		return nil
	}
	defer close(p.released)

	var err error
	if p.Err() == nil && (p.size > 1 || p.started.Load()) {
		if err = p.Start(); err == nil {
			err = p.finish()
		}
	}
	failure := p.Err()
	p.starting.Do(func() { p.startErr = cmp.Or(failure, ErrClosed) })
	// Goodbye comes before any connection ends, or peers would take that for a failure.
	p.failJob(ErrClosed, func() {
		if p.started.Load() {
			p.mesh.SayGoodbye()
		}
	})
	if p.started.Load() {
		p.release(failure == nil)
	}
	p.closeListeners()
	if failure == nil {
		p.warnOfUnusedSettings()
		if p.session != nil {
			err = cmp.Or(err, p.session.Leave())
		}
	}
	return cmp.Or(failure, err)
}

func (p *Pool) finish() error {
	p.Finalize(everyScope)
	p.flushAll(AllRanks)
	err := p.collectTraces()
	p.flushAll(AllRanks)
	p.meet()
	return err
}

// flushAll completes what every worker has in flight to a rank, or to AllRanks, messages included.
// Operations to a rank that is lost have failed already, and were reported then.
func (p *Pool) flushAll(to int) {
	var marks []mark
	p.mu.Lock()
	for rank, endpoints := range p.workers.endpoints {
		if to != AllRanks && rank != to {
			continue
		}
		for _, e := range endpoints {
			marks = append(marks, mark{endpoint: e})
		}
	}
	p.mu.Unlock()
	for _, m := range marks {
		m.mu.Lock()
		if m.sentMessage {
			m.sentMessage, m.unasked, m.lastAt = false, true, -1
		}
		m.mu.Unlock()
	}
	_ = p.NewContext().complete(marks, true)
}

// release stops everything that could touch memory, and then unmaps it.
func (p *Pool) release(orderly bool) {
	p.taskMu.Lock()
	p.noTasks = true
	p.taskMu.Unlock()
	p.mesh.Close()
	p.tasks.Wait()
	p.drivers.mu.Lock()
	p.drivers.closed = true
	p.drivers.mu.Unlock()
	p.stopAgent()
	p.closeInlets(AllRanks)
	p.closeRDMA()

	p.lockPolling()
	pollers := p.pollers
	p.pollers = nil
	p.polling.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if !orderly {
		cancel()
	}
	for _, poller := range pollers {
		poller.Close(ctx)
	}

	p.evictSleepers()
	p.unmapped.Store(true)
	p.closeMemory(orderly)
	p.hooks.Close()
}

func (p *Pool) warnOfUnusedSettings() {
	unused := p.settings.Unused()
	if p.rank != 0 || len(unused) == 0 {
		return
	}
	if p.ownLogger || config.Log.Get(p.settings) != config.LogOff {
		p.log.Warn("settings were given but not used", "keys", unused)
	} else {
		fmt.Fprintf(os.Stderr, "farside: warning: nothing used these settings: %s\n", strings.Join(unused, ", "))
	}
}
