package engine

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/trace"
)

// traceTag is the mailbox tag under which rank 0 collects the traces.
const traceTag = 1

func (p *Pool) startRecorder() {
	s := p.settings
	stats, heatMap := config.Stats.Get(s), config.StatsSVG.Get(s)
	if config.Trace.Get(s) != "" {
		p.recorder = trace.NewRecorder(p.rank, p.size, config.TraceEvents.Get(s))
	} else if stats || heatMap != "" {
		p.recorder = trace.NewRecorder(p.rank, p.size, 0)
	}
}

// collectTraces has rank 0 ask each rank in turn for its record, so that it holds one at a time.
func (p *Pool) collectTraces() error {
	if p.recorder == nil {
		return nil
	}
	h := p.NewContext()
	p.alignClocks(h)
	record := p.recorder.Encode()
	if p.rank != 0 {
		_, err := p.Receive(&Wait{Ranks: p.ranks[:1], Detail: "for a request for the trace"}, 0, traceTag)
		for more := true; more && err == nil; {
			piece := record[:min(len(record), MaxMessage)]
			record, more = record[len(piece):], len(piece) > 0
			err = h.Send(0, traceTag, nil, piece)
		}
		return nil // a loss is no reason to fail a survivor's Close
	}
	outputs, finish, err := p.openTraceOutputs()
	merger := trace.NewMerger(p.size, outputs)
	err = errors.Join(err, merger.Add(record))
	for rank := 1; rank < p.size; rank++ {
		if record, lost := p.receiveTrace(h, rank); lost == nil {
			err = errors.Join(err, merger.Add(record))
		}
	}
	if err = errors.Join(err, merger.Finish(), finish()); err != nil {
		return fmt.Errorf("writing the trace: %w", err)
	}
	return nil
}

// alignClocks is a barrier, whose end the timeline takes for one moment on all hosts.
func (p *Pool) alignClocks(h *Context) {
	others := p.ranks[1:]
	if p.rank != 0 {
		others = p.ranks[:1]
		_ = h.Send(0, traceTag, nil, nil)
	}
	for _, rank := range others {
		_, _ = p.Receive(&Wait{Ranks: p.ranks[rank : rank+1], Detail: "for Close"}, rank, traceTag)
	}
	for i := 0; p.rank == 0 && i < len(others); i++ {
		_ = h.Send(others[i], traceTag, nil, nil)
	}
	p.recorder.Align()
}

func (p *Pool) receiveTrace(h *Context, rank int) (record []byte, err error) {
	for err = h.Send(rank, traceTag, nil, nil); err == nil; {
		var piece []byte
		piece, err = p.Receive(&Wait{Ranks: p.ranks[rank : rank+1], Detail: "for a trace"}, rank, traceTag)
		if len(piece) == 0 {
			break
		}
		record = append(record, piece...)
	}
	return record, err
}

func (p *Pool) openTraceOutputs() (outputs trace.Outputs, finish func() error, err error) {
	var closers []func() error
	create := func(key config.Key[string]) io.Writer {
		if key.Get(p.settings) == "" {
			return nil
		}
		file, createErr := os.Create(key.Get(p.settings))
		if err = errors.Join(err, createErr); createErr != nil {
			return nil
		}
		buffered := bufio.NewWriter(file)
		closers = append(closers, buffered.Flush, file.Close)
		return buffered
	}
	outputs.Timeline, outputs.HeatMap = create(config.Trace), create(config.StatsSVG)
	if config.Stats.Get(p.settings) {
		outputs.Stats = os.Stderr
	}
	return outputs, func() (err error) {
		for _, closer := range closers {
			err = errors.Join(err, closer())
		}
		return err
	}, err
}
