package engine

import (
	"context"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/transport"
)

// What the layers above may use of each part. The parts are not embedded, because wpool defines
// its public type from Pool, and would get their methods.

// Rank is [job.Job.Rank].
func (p *Pool) Rank() int { return p.job.Rank() }

// Size is [job.Job.Size].
func (p *Pool) Size() int { return p.job.Size() }

// Ranks is [job.Job.Ranks].
func (p *Pool) Ranks() []int { return p.job.Ranks() }

// Context is [job.Job.Context].
func (p *Pool) Context() context.Context { return p.job.Context() }

// Started is [job.Job.Started].
func (p *Pool) Started() bool { return p.job.Started() }

// Go is [job.Job.Go].
func (p *Pool) Go(f func()) (started bool) { return p.job.Go(f) }

// Err is [job.Job.Err].
func (p *Pool) Err() error { return p.job.Err() }

// PeerErr is [job.Job.PeerErr].
func (p *Pool) PeerErr(rank int) error { return p.job.PeerErr(rank) }

// Healthy is [job.Job.Healthy].
func (p *Pool) Healthy() bool { return p.job.Healthy() }

// FirstLoss is [job.Job.FirstLoss].
func (p *Pool) FirstLoss(ranks []int) error { return p.job.FirstLoss(ranks) }

// Abort is [job.Job.Abort].
func (p *Pool) Abort(status int, cause error) { p.job.Abort(status, cause) }

// Finalize is [job.Job.Finalize].
func (p *Pool) Finalize(scope uint64) { p.job.Finalize(scope) }

// Survives is [job.Job.Survives].
func (p *Pool) Survives() bool { return p.job.Survives() }

// SameHost is [job.Job.SameHost].
func (p *Pool) SameHost(rank int) bool { return p.job.SameHost(rank) }

// Host is [job.Job.Host].
func (p *Pool) Host(rank int) uint64 { return p.job.Host(rank) }

// Direct is [job.Job.Direct].
func (p *Pool) Direct(rank int) bool { return p.job.Direct(rank) }

// DirectWithinHosts is [job.Job.DirectWithinHosts].
func (p *Pool) DirectWithinHosts() bool { return p.job.DirectWithinHosts() }

// Route is [job.Job.Route].
func (p *Pool) Route(rank int) transport.Route { return p.job.Route(rank) }

// Publish is [job.Job.Publish].
func (p *Pool) Publish(id uint64, record []byte) { p.job.Publish(id, record) }

// Withdraw is [job.Job.Withdraw].
func (p *Pool) Withdraw(id uint64) { p.job.Withdraw(id) }

// LookUp is [job.Job.LookUp].
func (p *Pool) LookUp(rank int, id uint64) ([]byte, error) { return p.job.LookUp(rank, id) }

// Wait is [progress.Loop.Wait].
func (p *Pool) Wait(w *Wait, done func() bool) error { return p.loop.Wait(w, done) }

// Serve is [progress.Loop.Serve].
func (p *Pool) Serve(ready func() bool) bool { return p.loop.Serve(ready) }

// ProgramWaits is [progress.Loop.ProgramWaits].
func (p *Pool) ProgramWaits() bool { return p.loop.ProgramWaits() }

// PollForWaiter is [progress.Loop.PollForWaiter].
func (p *Pool) PollForWaiter() { p.loop.PollForWaiter() }

// Poll is [progress.Loop.Poll].
func (p *Pool) Poll() bool { return p.loop.Poll() }

// PollBetweenWork is [progress.Loop.PollBetweenWork].
func (p *Pool) PollBetweenWork() bool { return p.loop.PollBetweenWork() }

// SetForeignPoller is [progress.Loop.SetForeignPoller].
func (p *Pool) SetForeignPoller(poll func()) { p.loop.SetForeignPoller(poll) }

// HandOff is [progress.Loop.HandOff].
func (p *Pool) HandOff() { p.loop.HandOff() }

// Notify is [progress.Loop.Notify].
func (p *Pool) Notify() { p.loop.Notify() }

// WakeAll is [progress.Loop.WakeAll].
func (p *Pool) WakeAll() { p.loop.WakeAll() }

// Yield is [progress.Loop.Yield].
func (p *Pool) Yield() { p.loop.Yield() }

// Oversubscribed is [progress.Loop.Oversubscribed].
func (p *Pool) Oversubscribed() bool { return p.loop.Oversubscribed() }

// AddReporter is [progress.Loop.AddReporter].
func (p *Pool) AddReporter(r Reporter) { p.loop.AddReporter(r) }

// RemoveReporter is [progress.Loop.RemoveReporter].
func (p *Pool) RemoveReporter(r Reporter) { p.loop.RemoveReporter(r) }

// Alloc is [memory.Space.Alloc].
func (p *Pool) Alloc(n, align int64) ([]byte, error) { return p.space.Alloc(n, align) }

// Free is [memory.Space.Free].
func (p *Pool) Free(mem []byte) error { return p.space.Free(mem) }

// PreferHuge is [memory.Space.PreferHuge].
func (p *Pool) PreferHuge(block []byte) { p.space.PreferHuge(block) }

// Heap is [memory.Space.Heap].
func (p *Pool) Heap() *Symmetric { return p.space.Heap() }

// HeapAlloc is [memory.Space.HeapAlloc].
func (p *Pool) HeapAlloc(n, align int64) ([]byte, error) { return p.space.HeapAlloc(n, align) }

// HeapFree is [memory.Space.HeapFree].
func (p *Pool) HeapFree(mem []byte) error { return p.space.HeapFree(mem) }

// Adopt is [memory.Space.Adopt].
func (p *Pool) Adopt(fd int, mem []byte) (*Symmetric, error) { return p.space.Adopt(fd, mem) }

// Adopted is [memory.Space.Adopted].
func (p *Pool) Adopted() *Symmetric { return p.space.Adopted() }

// Expose is [memory.Space.Expose].
func (p *Pool) Expose(mem []byte) *Region { return p.space.Expose(mem) }

// ExposeServed is [memory.Space.ExposeServed].
func (p *Pool) ExposeServed(mem []byte) *Region { return p.space.ExposeServed(mem) }

// Locate is [memory.Space.Locate].
func (p *Pool) Locate(mem []byte) Descriptor { return p.space.Locate(mem) }

// ControlOf is [memory.Space.ControlOf].
func (p *Pool) ControlOf(rank int) (*Mapped, error) { return p.space.ControlOf(rank) }

// GuardFor is [memory.Space.GuardFor].
func (p *Pool) GuardFor(m *Mapped) apply.Guard { return p.space.GuardFor(m) }

// AnyNICAtomics is [memory.Space.AnyNICAtomics].
func (p *Pool) AnyNICAtomics() bool { return p.space.AnyNICAtomics() }

// NewBlock is [memory.Space.NewBlock].
func (p *Pool) NewBlock(n int64) (offset int64, err error) { return p.space.NewBlock(n) }

// FindBlock is [memory.Space.FindBlock].
func (p *Pool) FindBlock(owner int, id uint64, n int64, members int) (offset int64, err error) {
	return p.space.FindBlock(owner, id, n, members)
}

// OpenBlock is [memory.Space.OpenBlock].
func (p *Pool) OpenBlock(owner int, offset, n int64, members int) (*Block, error) {
	return p.space.OpenBlock(owner, offset, n, members)
}

// DiscardBlock is [memory.Space.DiscardBlock].
func (p *Pool) DiscardBlock(offset int64) { p.space.DiscardBlock(offset) }

// Await is [am.Layer.Await].
func (p *Pool) Await(r *Request) error {
	err := p.messages.Await(r)
	if p.checker != nil {
		p.checker.Done(r)
	}
	return err
}

// SetHandler is [am.Layer.SetHandler].
func (p *Pool) SetHandler(id uint64, h Handler) { p.messages.SetHandler(id, h) }

// Receive is [am.Layer.Receive].
func (p *Pool) Receive(w *Wait, from int, tag uint64) ([]byte, error) {
	return p.messages.Receive(w, from, tag)
}

// MessagesSent is [am.Layer.MessagesSent].
func (p *Pool) MessagesSent() uint64 { return p.messages.MessagesSent() }

// Workers is [am.Layer.Workers].
func (p *Pool) Workers() int { return p.messages.Workers() }

// NICAtomic is [offload.Offloads.NICAtomic].
func (p *Pool) NICAtomic(r *Remote, offset int64, width uint8) bool {
	return p.offloads.NICAtomic(r, offset, width)
}

// HintNICAtomics is [offload.Offloads.HintNICAtomics].
func (p *Pool) HintNICAtomics(block []byte) error { return p.offloads.HintNICAtomics(block) }
