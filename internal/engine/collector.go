package engine

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/trace"
)

// A collector brings the ranks' records together on the out-of-band channel, which outlives the transports.
//
//  1. A rank's record ends when it leaves the finalize barrier, or when it learns that the job has failed. In the second
//     case no call has returned the error yet, so the process has no reason to exit.
//  2. The writer is the lowest rank that still answers. Each other rank stays until that one has fetched its record.
//  3. The writer fetches the records in pieces, and merges one at a time. It then releases each rank with a last request.
//
// After a failure nobody waits for a silent rank longer than failurePatience, and the outputs say how many ranks they cover.
// When a user asks for the job's status, rank 0 writes what has been recorded so far in the same way, and releases nobody.
type collector struct {
	job      *job.Job
	observer *recording

	ending   sync.Once
	ended    chan struct{} // closed once the record is complete
	releases sync.Once
	released chan struct{} // closed once a writer has it

	mu        sync.Mutex
	snapshots [2][]byte // what a writer is fetching, by version

	writing sync.Mutex
	written bool // for the last time
}

const (
	failurePatience = 2 * time.Second
	// longestDelay is how long a failure is held back at most: the patience, and as long again to write.
	longestDelay = 2 * failurePatience
	// failureTime is how long the process needs to live after a failure.
	failureTime = longestDelay + 500*time.Millisecond
	// probeEvery is how often a rank checks that the writer is still there, and the writer that a record is complete.
	probeEvery = 50 * time.Millisecond
)

// newCollector returns nil unless the settings ask for one. It comes before the job starts.
func newCollector(p *Pool) *collector {
	s, events := p.Settings(), 0
	stats, heatMap, timeline := config.Stats.Get(s), config.StatsSVG.Get(s) != "", config.Trace.Get(s) != ""
	if timeline {
		events = config.TraceEvents.Get(s)
	} else if !stats && !heatMap {
		return nil
	}
	c := &collector{job: &p.job, ended: make(chan struct{}), released: make(chan struct{})}
	c.observer = &recording{recorder: trace.NewRecorder(p.Rank(), p.Size(), events), timeline: timeline, calls: map[progress.Callers]string{}}
	p.job.HandleRequests(job.TopicTrace, c.serve)
	if session := p.job.Session; session != nil {
		session.ExtendGrace(failureTime)
	}
	return c
}

// atClose follows the finalize barrier, whose end the timeline takes for one moment on all hosts.
func (c *collector) atClose() error {
	c.observer.recorder.Align()
	if err := c.end(job.AllRanks, 0); err != nil {
		return fmt.Errorf("writing the trace: %w", err)
	}
	return nil
}

func (c *collector) atFailure(cause error) {
	lost := job.AllRanks
	if e, ok := errors.AsType[*LostError](cause); ok {
		lost = e.Rank
	}
	result := make(chan error, 1)
	go func() { result <- c.end(lost, failurePatience) }() // not the job's, or Close would wait for a write that is stuck
	select {
	case err := <-result:
		c.complain(err)
	case <-time.After(longestDelay):
		c.complain(fmt.Errorf("not finished %v after the failure", longestDelay))
	}
}

func (c *collector) atStatus() {
	if c.job.Rank() == 0 {
		c.complain(c.write(soFar, job.AllRanks, failurePatience/2))
	}
}

func (c *collector) complain(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "farside: writing the trace: %v\n", err)
	}
}

// end leaves out the rank that is known to be lost, if there is one. A patience of 0 is for ever.
func (c *collector) end(lost int, patience time.Duration) error {
	c.ending.Do(func() { close(c.ended) })
	for rank := range c.job.Rank() {
		if rank != lost && !c.job.IsLost(rank) && c.awaitRelease(rank, patience) {
			return nil
		}
	}
	if lost == c.job.Rank() {
		return nil // the others have given this rank up, and one of them writes
	}
	return c.write(final, lost, patience)
}

// expiry returns a channel that is ready once the patience is used up.
func expiry(patience time.Duration) <-chan time.Time {
	if patience == 0 {
		return nil
	}
	return time.After(patience)
}

// awaitRelease returns false if that rank turns out not to be the writer.
func (c *collector) awaitRelease(writer int, patience time.Duration) bool {
	gone := make(chan struct{})
	c.job.Go(func() {
		defer close(gone)
		for {
			if _, _, err := c.ask(writer, recordRequest{Step: probe}); err != nil {
				return
			}
			select {
			case <-c.released:
				return
			case <-time.After(probeEvery):
			}
		}
	})
	select {
	case <-c.released:
	case <-expiry(patience):
	case <-c.job.Context().Done():
	case <-gone:
		return isClosed(c.released) || c.job.Err() != nil
	}
	return true
}

func (c *collector) write(which version, lost int, patience time.Duration) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.written {
		return nil
	}
	c.written = which == final
	outputs, finish, err := openOutputs(c.job.Settings)
	merger := trace.NewMerger(c.job.Size(), outputs)
	err = errors.Join(err, merger.Add(c.observer.recorder.Encode()))

	// A rank has only answered its first request until it gets the turn, so a silent one holds up no other.
	turn, records, over, asked := make(chan struct{}, 1), make(chan []byte), make(chan struct{}), 0
	defer close(over)
	for rank := c.job.Rank() + 1; rank < c.job.Size(); rank++ {
		if rank != lost && !c.job.IsLost(rank) && c.job.Go(func() { c.fetch(rank, which, turn, records, over) }) {
			asked++
		}
	}
	for deadline := expiry(patience); asked > 0; asked-- {
		select {
		case record := <-records:
			if record != nil {
				err = errors.Join(err, merger.Add(record))
			}
		case <-deadline:
			asked = 0
		}
	}
	return errors.Join(err, merger.Finish(), finish())
}

func openOutputs(s *config.Settings) (outputs trace.Outputs, finish func() error, err error) {
	var closers []func() error
	create := func(key config.Key[string]) io.Writer {
		if key.Get(s) == "" {
			return nil
		}
		file, createErr := os.Create(key.Get(s))
		if err = errors.Join(err, createErr); createErr != nil {
			return nil
		}
		buffered := bufio.NewWriter(file)
		closers = append(closers, buffered.Flush, file.Close)
		return buffered
	}
	outputs.Timeline, outputs.HeatMap = create(config.Trace), create(config.StatsSVG)
	if config.Stats.Get(s) {
		outputs.Stats = os.Stderr
	}
	return outputs, func() (err error) {
		for _, closer := range closers {
			err = errors.Join(err, closer())
		}
		return err
	}, err
}
