package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/finalize"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/sys"
)

// drainTimeout bounds the wait for a transport's last bytes to leave.
const drainTimeout = 5 * time.Second

// Close drops one reference. The last is collective: it completes every worker's operations,
// meets the other ranks, and only then releases memory and connections.
// After a failure it releases at once, and returns the failure.
func (p *Pool) Close() error { return p.finalizer.Close(finalize.Close{}) }

// shutDown follows the last reference.
func (p *Pool) shutDown() error {
	defer close(p.released)

	var err error
	if p.Err() == nil && (p.Size() > 1 || p.Started()) {
		if err = p.Start(); err == nil {
			err = p.finalize()
		}
	}
	p.job.End()
	var failure error
	if ended := p.Err(); ended != ErrClosed { //nolint:errorlint // End's own, and not an abort that wraps it
		failure = ended
	}
	p.starting.Do(func() { p.startErr = cmp.Or(failure, ErrClosed) })
	p.job.Close()
	if p.Started() {
		p.releaseParts(failure == nil)
	}
	if failure == nil {
		p.job.Release()
		p.warnOfUnusedSettings()
		if session := p.job.Session; session != nil {
			err = cmp.Or(err, session.Leave())
		}
	}
	return cmp.Or(failure, err)
}

func (p *Pool) finalize() (err error) {
	if p.checker != nil {
		p.checker.Closing()
	}
	p.job.Finalize(job.EveryScope)
	p.flushAll(AllRanks)
	p.job.FinalizeBarrier()
	if p.collector != nil && p.Err() == nil {
		err = p.collector.atClose()
	}
	if p.checker != nil {
		if status, cause := p.checker.Verdict(); cause != nil {
			p.Abort(status, cause)
		}
	}
	return err
}

// releaseParts stops everything that could touch memory, and then unmaps it.
func (p *Pool) releaseParts(orderly bool) {
	p.messages.RefuseDrivers()
	p.loop.StopThread()
	p.messages.CloseResponders(AllRanks)
	p.offloads.Close()

	ctx, cancel := sys.WithRunningTimeout(context.Background(), drainTimeout)
	defer cancel()
	if !orderly {
		cancel()
	}
	for _, driver := range p.loop.TakeDrivers() {
		driver.Close(ctx)
	}

	p.loop.EvictSleepers()
	p.space.Close(orderly)
	p.memHooks.Close()
	if p.unseen {
		sys.RaceUnseen(-1)
	}
}

func (p *Pool) warnOfUnusedSettings() {
	unused := p.Settings().Unused()
	if p.Rank() != 0 || len(unused) == 0 {
		return
	}
	if p.ownLogger || config.Log.Get(p.Settings()) != config.LogOff {
		p.job.Logger().Warn("settings were given but not used", "keys", unused)
	} else {
		fmt.Fprintf(os.Stderr, "farside: warning: nothing used these settings: %s\n", strings.Join(unused, ", "))
	}
}
