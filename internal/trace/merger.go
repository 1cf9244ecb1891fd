package trace

import (
	"errors"
	"fmt"
	"io"
)

// Outputs says where a [Merger] writes. It leaves out those that are nil, and closes none.
type Outputs struct {
	Timeline io.Writer // JSON in the trace event format
	Stats    io.Writer // a table for people
	HeatMap  io.Writer // SVG
}

// A Merger combines the ranks' records. It holds one at a time, so its memory does not grow with
// their events. It is not safe for concurrent use.
type Merger struct {
	added   []bool // by rank
	outputs []output
}

type output interface {
	add(*record) error
	finish() error
}

// NewMerger returns a merger for a job of size ranks.
func NewMerger(size int, out Outputs) *Merger {
	m := &Merger{added: make([]bool, size)}
	if out.Timeline != nil {
		m.outputs = append(m.outputs, newTimeline(out.Timeline))
	}
	if out.Stats != nil {
		m.outputs = append(m.outputs, newStats(out.Stats, size))
	}
	if out.HeatMap != nil {
		m.outputs = append(m.outputs, newHeatMap(out.HeatMap, size))
	}
	return m
}

// Add takes what one rank's [Recorder.Encode] returned. Ranks may come in any order.
// After an error, the other ranks and the other outputs are still good.
func (m *Merger) Add(encoded []byte) error {
	r, err := decode(encoded)
	switch {
	case err != nil:
		return fmt.Errorf("trace: %w", err)
	case r.size != len(m.added):
		return fmt.Errorf("trace: a record from a job of %d ranks, not %d", r.size, len(m.added))
	case m.added[r.rank]:
		return fmt.Errorf("trace: a second record from rank %d", r.rank)
	}
	m.added[r.rank] = true
	for _, o := range m.outputs {
		err = errors.Join(err, o.add(r))
	}
	return err
}

// Finish completes every output, with the ranks that were added.
func (m *Merger) Finish() (err error) {
	for _, o := range m.outputs {
		err = errors.Join(err, o.finish())
	}
	m.outputs = nil
	return err
}

func writeError(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("trace: write the %s: %w", what, err)
}
