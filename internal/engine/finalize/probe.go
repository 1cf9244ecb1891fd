package finalize

import (
	"time"

	"github.com/farside/farside/internal/engine/job"
)

// Waits describes the waits of a rank that have lasted long enough to be in its status.
type Waits struct {
	Count     int
	Version   uint64    // how many have begun or ended
	ChangedAt time.Time // when that last happened

	Transient bool // some wait may end without any rank's doing: it has a deadline, or is for a reply or for any condition
	Dependent bool // some wait will fail by itself if the rank that it depends on is closing
	Failable  bool // some wait is for memory that any rank could write
	OnlyRank  bool // the process has no other rank of this job
}

// A remedy is what a verdict can do. A set of them is their sum.
type remedy uint8

const (
	beginIfAllClose remedy = 1 << iota // a Close in a panic goes ahead
	yieldIfLikely                      // a Close returns that is deferred, and is not InUse
	yieldIfCertain                     // any that is not InUse does
	yieldIfSettled                     // any does
	failWaits
)

const (
	// A rank sends its first probe after firstProbe in Close, and then after an eighth of the time since, within these bounds.
	firstProbe, slowestProbe = 50 * time.Millisecond, 2 * time.Second

	// likelyAfter is how long every rank has to wait before that counts as a stall, although some goroutine could act.
	likelyAfter = 2 * time.Second
	// settledAfter is how long a certain stall lasts before no wait is going to fail by its dependency.
	// It also lets timers fire, which no stack shows.
	settledAfter = 3 * time.Second
)

type lap uint8

const (
	survey lap = iota
	quiesce
	confirm
	verdict
)

// A probe gathers the state of every rank.
type probe struct {
	Origin, Hops int32
	Lap          lap

	// From the survey.
	Live, Closers int32
	Wanted        remedy // in the last lap, what is to be done

	// From the next two laps.
	Versions  [2]uint64
	Age       time.Duration // since a wait began or ended on any rank
	Uncertain bool
	Dependent bool
}

// count changes the number of Closes under way. The caller holds f.mu.
func (f *Finalizer) count(n int) {
	f.closers += n
	f.version++
	f.changedAt = time.Now()
	if f.prober != nil {
		f.prober.Stop()
	}
	if f.closers > 0 && f.env.Size() > 1 {
		f.prober = time.AfterFunc(firstProbe, f.startProbe)
	}
}

func (f *Finalizer) startProbe() {
	f.mu.Lock()
	closing := f.closers > 0
	if closing {
		f.prober.Reset(min(max(time.Since(f.changedAt)/8, firstProbe), slowestProbe))
	}
	f.mu.Unlock()
	if closing {
		f.env.Go(func() { f.visit(probe{Origin: int32(f.env.Rank()), Age: 1<<63 - 1}) })
	}
}

// Receive takes a probe from the previous rank. It does not block.
func (f *Finalizer) Receive(notice []byte) {
	p, err := job.Decode[probe](notice)
	// One whose origin is lost would go round for ever.
	if err != nil || p.Lap > verdict || uint(p.Origin) >= uint(f.env.Size()) || uint(p.Hops) > uint(f.env.Size()) {
		return
	}
	if int(p.Origin) != f.env.Rank() || p.nextLap() {
		f.env.Go(func() { f.visit(p) })
	}
}

// nextLap is the origin's step when the probe is back. It reports whether there is another.
func (p *probe) nextLap() bool {
	switch p.Lap {
	case survey:
		if p.Wanted&beginIfAllClose != 0 && p.Closers == p.Live {
			p.Lap, p.Hops, p.Wanted = verdict, 0, beginIfAllClose
			return true
		}
		if p.Wanted&beginIfAllClose != 0 {
			return false // the panic is about to end the job
		}
	case confirm:
		p.Wanted = p.decide()
	case verdict:
		return false
	}
	p.Lap, p.Hops = p.Lap+1, 0
	return p.Wanted != 0
}

// decide picks the mildest remedy that some rank wants. A Close that returns early takes nothing from a
// healthy program unless it is InUse, or the program counts on it as a barrier, so it needs less proof.
// Waits fail only when no Close is left that could return, since its rank may have the real cause to show.
func (p *probe) decide() remedy {
	settled := !p.Uncertain && (!p.Dependent || p.Age >= settledAfter)
	switch {
	case p.Versions[0] != p.Versions[1]:
		return 0
	case !p.Uncertain && p.Wanted&(yieldIfLikely|yieldIfCertain) != 0:
		return yieldIfLikely | yieldIfCertain
	case p.Age >= likelyAfter && p.Wanted&yieldIfLikely != 0:
		return yieldIfLikely
	case settled && p.Wanted&yieldIfSettled != 0:
		return yieldIfSettled
	case !p.Uncertain && p.Age >= settledAfter:
		return p.Wanted & failWaits
	}
	return 0
}

// visit adds this rank to a probe and passes it on, or drops it.
func (f *Finalizer) visit(p probe) {
	if f.env.Err() != nil {
		return
	}
	if p.Lap == verdict {
		defer f.apply(p) // afterwards, since the rank may then close
	} else if !f.describe(&p) {
		return
	}
	p.Hops++
	f.env.SendProbe(job.Encode(p))
}

// SetForeignActivity is for a program in another language, whose threads no stack dump shows. While mayAct reports
// that one of them could still write to memory, no wait for memory counts as stalled, on any rank.
func (f *Finalizer) SetForeignActivity(mayAct func() bool) { f.foreign.Store(&mayAct) }

func (f *Finalizer) foreignMayAct() bool {
	mayAct := f.foreign.Load()
	return mayAct != nil && (*mayAct)()
}

// describe reports whether the rank only waits or closes.
func (f *Finalizer) describe(p *probe) bool {
	f.mu.Lock()
	closing, version, changedAt := f.closers > 0, f.version, f.changedAt
	var wanted remedy
	for _, b := range f.background {
		b.confirmed = b.confirmed || p.Lap == confirm
		select {
		case <-b.begun:
			wanted |= b.remedy &^ beginIfAllClose
		default:
			wanted, p.Uncertain, p.Age = wanted|b.remedy, true, 0
		}
	}
	f.mu.Unlock()
	waits := f.env.Waits(p.Lap == confirm)
	if !closing && waits.Count == 0 {
		return false
	}
	if p.Lap == survey {
		if p.Live, p.Wanted = p.Live+1, p.Wanted|wanted; closing {
			p.Closers++
		}
		if waits.Failable {
			p.Wanted |= failWaits
		}
		return !closing || f.env.Rank() <= int(p.Origin)
	}
	p.Versions[p.Lap-quiesce] += version + waits.Version
	p.Age = min(p.Age, time.Since(changedAt), time.Since(waits.ChangedAt))
	p.Dependent = p.Dependent || waits.Dependent && !closing
	if p.Uncertain = p.Uncertain || waits.Transient || p.Wanted&failWaits != 0 && f.foreignMayAct(); !p.Uncertain {
		// A wait that is not in the table is short, or is another pool's.
		count := census()
		p.Uncertain = count[active] > 0 || waits.OnlyRank && count[waiting] != waits.Count
	}
	if p.Lap == quiesce {
		f.env.FlushAll()
	}
	return true
}

func (f *Finalizer) apply(p probe) {
	if p.Wanted == failWaits {
		f.env.FailWaits(&StallError{Closer: int(p.Origin), everyOther: p.Closers == p.Live-1})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.background {
		switch b.remedy & p.Wanted {
		case 0:
		case beginIfAllClose:
			b.begin()
		default:
			if b.confirmed {
				b.remedy = 0
				close(b.yielded)
			}
		}
	}
}
