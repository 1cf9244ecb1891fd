package finalize

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Env is the pool, as a Finalizer uses it.
type Env interface {
	Rank() int
	Size() int
	// Start starts the engine, if it has not started.
	Start() error
	// Err returns the job's failure, and Healthy also says whether any rank is lost.
	Err() error
	Healthy() bool
	// Go runs f on a goroutine that ShutDown waits for, unless that has begun.
	Go(f func()) (started bool)

	// Shared reports whether the pool has several references.
	Shared() bool
	// Unref drops one. Whoever drops the last calls ShutDown.
	Unref() (last bool, err error)
	ShutDown() error

	// FlushAll completes all that this rank has sent.
	FlushAll()
	// SendProbe passes a probe to the next rank that lives, if the channel reaches it.
	SendProbe(probe []byte)
	// Waits describes the long waits. With recheck, each first looks at its condition again.
	Waits(recheck bool) Waits
	// FailWaits ends the waits that are [Waits.Failable], and that a recheck has found unsatisfied.
	FailWaits(cause *StallError)
	// AwaitEither returns when a channel is closed. It drives the foreign poller meanwhile.
	AwaitEither(a, b <-chan struct{})
}

// A Close is one call of a public Close, which owns a reference to the pool.
type Close struct {
	Caller Caller
	// Series, if set, names Closes that must not overlap.
	Series string
	// InUse says that the library uses the program's memory, or runs its code, until Finish has returned.
	InUse bool
	// Finish is the interface's collective part, if it has one.
	Finish func() error
	// GiveUp, if set, is told of Finish's error before the pool is shut down.
	GiveUp func(error)
}

// A Finalizer runs the Closes of one pool.
type Finalizer struct {
	env        Env
	leavesLast atomic.Bool
	foreign    atomic.Pointer[func() bool] // see SetForeignActivity

	mu            sync.Mutex
	background    []*closing
	closers       int    // calls that are under way, in the background or not
	version       uint64 // counts the changes to closers
	changedAt     time.Time
	prober        *time.Timer // runs while there are closers
	runs          int         // calls of Run whose function has not returned
	panicDeadline time.Time
	failure       error // of a shutdown in the background
}

// Init comes before any other call.
func (f *Finalizer) Init(env Env) { f.env = env }

// A closing is a Close whose collective part runs in the background.
type closing struct {
	call   Close
	remedy remedy // the least verdict on which its caller stops waiting; 0 once it has
	last   bool
	// confirmed says that a probe's confirm lap has seen it. A verdict that was on its way before is not about it.
	confirmed bool

	begin   func() // closes begun
	begun   chan struct{}
	yielded chan struct{}
	done    chan struct{}
	err     error // set before done
}

const (
	// postponement is how long a Close is put off at most, for Run to get its function's result or a panic to end the process.
	postponement = time.Second

	// During a panic, a Close waits this long to hear that all ranks are closing. Unless it is itself the
	// deferred call, its caller may be about to recover, so it waits for longer. Once they all are, it needs time to finish.
	panicGrace, recoveringGrace, closingGrace = time.Second, 3 * time.Second, 10 * time.Second
)

// Close finishes an interface and drops its reference.
func (f *Finalizer) Close(c Close) error {
	if c.Finish == nil {
		if f.env.Shared() {
			return f.drop()
		}
		c.Finish = func() error { return nil }
	}
	c.Caller.inRun = c.Caller.inRun && f.inRun() // or it is the Run of another pool
	alone := f.env.Size() == 1 || f.env.Err() != nil
	switch caller := c.Caller; {
	case alone:
		return f.closeHere(c)
	// A program that outlives other ranks learns of a loss by a panic, and the survivors still need its memory.
	case caller.panicking && (!caller.libraryPanic || f.env.Healthy()):
		return f.closeInPanic(c)
	case caller.inRun && caller.endsRun && !c.InUse:
		f.env.FlushAll()
		return f.postpone(c)
	case f.env.Shared():
		return f.closeShared(c)
	default:
		return f.closeHere(c)
	}
}

// closeHere does all of a Close on the calling goroutine.
func (f *Finalizer) closeHere(c Close) error {
	f.mu.Lock()
	f.count(1)
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.count(-1)
	}()
	f.BeginAll()
	f.Await(c.Series)
	err := c.Finish()
	if err != nil && c.Caller.inRun && f.env.Err() == nil { // Run's function may be about to return the real cause
		c.Finish = func() error { return err }
		return cmp.Or(err, f.postpone(c))
	}
	if err != nil && c.GiveUp != nil {
		c.GiveUp(err)
	}
	return cmp.Or(err, f.drop())
}

func (f *Finalizer) drop() error {
	f.mu.Lock()
	last, err := f.env.Unref()
	others := slices.Clone(f.background)
	f.mu.Unlock()
	if !last {
		return err
	}
	return f.shutDownAfter(others)
}

func (f *Finalizer) shutDownAfter(others []*closing) error {
	for _, other := range others {
		other.begin()
	}
	for _, other := range others {
		f.env.AwaitEither(other.done, nil)
	}
	err := f.env.ShutDown()
	if err == nil && f.leavesLast.Load() {
		time.Sleep(exitLag)
	}
	return err
}

// exitLag is enough for another rank to exit first, and less than the launcher then allows this one.
const exitLag = 150 * time.Millisecond

// LeaveLast makes the last Close return a little later than the other ranks'.
func (f *Finalizer) LeaveLast() { f.leavesLast.Store(true) }

func (f *Finalizer) closeShared(c Close) error {
	remedy := yieldIfCertain
	if c.InUse {
		remedy = yieldIfSettled
	} else if c.Caller.deferred {
		remedy = yieldIfLikely
	}
	b, err := f.detach(c, remedy)
	if err != nil {
		return err
	}
	f.BeginAll()
	f.env.AwaitEither(b.done, b.yielded)
	select {
	case <-b.done:
		return b.err
	default:
	}
	if c.InUse {
		return &StallError{Closer: f.env.Rank(), inClose: true}
	}
	return nil
}

func (f *Finalizer) postpone(c Close) error {
	b, err := f.detach(c, yieldIfCertain)
	if err == nil {
		time.AfterFunc(postponement, b.begin)
	}
	return err
}

func (f *Finalizer) closeInPanic(c Close) error {
	if c.Caller.inRun && c.Caller.deferred || f.env.Start() != nil {
		return cmp.Or(f.postpone(c), ErrPanicking)
	}
	b, err := f.detach(c, beginIfAllClose)
	if err != nil {
		return err
	}
	grace := recoveringGrace
	if c.Caller.deferred {
		grace = panicGrace
	}
	f.mu.Lock()
	if time.Since(f.panicDeadline) > postponement { // the Closes of one panic share a grace
		f.panicDeadline = time.Now().Add(grace)
	}
	grace = time.Until(f.panicDeadline)
	f.mu.Unlock()
	if within(b.begun, grace) && within(b.done, closingGrace) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.panicDeadline = time.Time{}
		return b.err
	}
	time.AfterFunc(postponement, b.begin)
	return ErrPanicking
}

func within(event <-chan struct{}, limit time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(limit):
		return false
	}
}

// detach drops the reference, and leaves the rest of a Close to a goroutine that waits for begin.
func (f *Finalizer) detach(c Close, r remedy) (b *closing, err error) {
	b = &closing{call: c, remedy: r, begun: make(chan struct{}), yielded: make(chan struct{}), done: make(chan struct{})}
	b.begin = sync.OnceFunc(func() { close(b.begun) })
	f.mu.Lock()
	defer f.mu.Unlock()
	if b.last, err = f.env.Unref(); err != nil {
		return nil, err
	}
	if b.last && r != beginIfAllClose { // no later Close would wait for it
		b.remedy = 0
	}
	go b.Close(f, slices.Clone(f.background))
	f.background = append(f.background, b)
	f.count(1)
	return b, nil
}

// Close is the goroutine. Status reports take the method's name.
func (b *closing) Close(f *Finalizer, earlier []*closing) {
	<-b.begun
	awaitSeries(earlier, b.call.Series)
	if b.err = b.call.Finish(); b.err != nil && b.call.GiveUp != nil {
		if b.call.Caller.inRun && f.inRun() {
			time.AfterFunc(postponement, func() { b.call.GiveUp(b.err) }) // as in closeHere
		} else {
			b.call.GiveUp(b.err)
		}
	}
	var failure error
	if b.last {
		failure = f.shutDownAfter(earlier)
		b.err = cmp.Or(b.err, failure)
	}
	f.mu.Lock()
	f.background = slices.DeleteFunc(f.background, func(other *closing) bool { return other == b })
	f.failure = cmp.Or(f.failure, failure)
	f.count(-1)
	f.mu.Unlock()
	close(b.done)
}

func (f *Finalizer) inRun() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.runs > 0
}

func (f *Finalizer) pending() []*closing {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.background)
}

// BeginAll starts the Closes that were put off.
func (f *Finalizer) BeginAll() {
	for _, b := range f.pending() {
		b.begin()
	}
}

// Await returns once the Closes of a series have ended.
func (f *Finalizer) Await(series string) { awaitSeries(f.pending(), series) }

func awaitSeries(closings []*closing, series string) {
	for _, b := range closings {
		if series != "" && b.call.Series == series {
			b.begin()
			<-b.done
		}
	}
}

// BeginRun says that Run is about to call its function.
func (f *Finalizer) BeginRun() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs++
}

// EndRun says that Run has acted on its function's result. What was put off for that begins.
func (f *Finalizer) EndRun() {
	f.mu.Lock()
	f.runs--
	f.mu.Unlock()
	f.BeginAll()
}

// Join waits for the Closes that were put off, and returns the error of the pool's shutdown if one of them did that.
func (f *Finalizer) Join() error {
	for _, b := range f.pending() {
		f.env.AwaitEither(b.done, b.yielded)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}
