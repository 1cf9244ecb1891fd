package output

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/farside/farside/internal/launch/node"
)

// Options say where a job's output goes.
type Options struct {
	Stdout, Stderr io.Writer // nil discards
	Tag            bool      // start each line with its rank
	Dir            string    // if set, also keep each rank's streams in files there
}

// Router takes each stream of each rank to its destinations.
type Router struct {
	dir     string
	onFail  func(error)
	mergers [2]*Merger
	sources [][2]*Source
}

// NewRouter prepares for a job of that size. onFail is told of errors in writing, and must not block.
func NewRouter(size int, o Options, onFail func(error)) (*Router, error) {
	r := &Router{dir: o.Dir, onFail: onFail, sources: make([][2]*Source, size)}
	var writing sync.Mutex
	for stream, w := range []io.Writer{o.Stdout, o.Stderr} {
		if _, isFile := w.(*os.File); !isFile {
			w = exclusive{w, &writing}
		}
		r.mergers[stream] = NewMerger(w, onFail)
	}
	if sameDestination(o.Stdout, o.Stderr) {
		r.mergers[node.Stderr] = r.mergers[node.Stdout]
	}
	for rank := range r.sources {
		tag := ""
		if o.Tag {
			tag = fmt.Sprintf("[%d] ", rank)
		}
		for stream, m := range r.mergers {
			r.sources[rank][stream] = m.Source(rank, tag)
		}
	}
	return r, r.createFiles()
}

// exclusive guards a caller's writer, since the two streams may lead to the same place in a way that we cannot see.
type exclusive struct {
	w  io.Writer
	mu *sync.Mutex
}

func (e exclusive) Write(p []byte) (int, error) {
	if e.w == nil {
		return len(p), nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.w.Write(p)
}

func sameDestination(a, b io.Writer) bool {
	fileA, okA := a.(*os.File)
	fileB, okB := b.(*os.File)
	if !okA || !okB {
		return a != nil && reflect.ValueOf(a).Comparable() && a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (r *Router) file(rank int, s node.Stream) string {
	return filepath.Join(r.dir, fmt.Sprintf("%d.%s", rank, [...]string{"out", "err"}[s]))
}

func (r *Router) createFiles() error {
	if r.dir == "" {
		return nil
	}
	err := os.MkdirAll(r.dir, 0o777)
	for i := 0; i < 2*len(r.sources) && err == nil; i++ {
		err = os.WriteFile(r.file(i/2, node.Stream(i%2)), nil, 0o666)
	}
	if err != nil {
		return fmt.Errorf("preparing the output directory: %w", err)
	}
	return nil
}

// Write is a [node.Ports] Output.
func (r *Router) Write(rank int, s node.Stream, data []byte) {
	if len(data) == 0 {
		r.sources[rank][s].Close()
		return
	}
	if r.dir != "" {
		if err := appendFile(r.file(rank, s), data); err != nil {
			r.onFail(err)
		}
	}
	r.sources[rank][s].Add(data)
}

// appendFile does not keep the file open: two more descriptors for each rank would halve the largest job.
func appendFile(name string, data []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if _, err := f.Write(data); err != nil {
		_ = f.Close()
		return err
	}
	return f.Close()
}

// Note prints a line of the launcher's own on standard error.
func (r *Router) Note(line string) {
	s := r.mergers[node.Stderr].Source(node.NoRank, "")
	s.Add([]byte(line + "\n"))
	s.Close()
}

// Close writes all that is pending. If the job failed, it also ends an unfinished line, to make room for the reason.
func (r *Router) Close(failed bool) {
	for _, streams := range r.sources {
		for _, s := range streams {
			s.Close()
		}
	}
	m := r.mergers[node.Stderr]
	m.mu.Lock()
	defer m.mu.Unlock()
	if failed && m.open != nil && !m.muted.Load() {
		_, _ = io.WriteString(m.w, "\n")
	}
}

// Abandon is Close for a job that cannot wait for a blocked writer. What is pending is dropped.
func (r *Router) Abandon() {
	for _, m := range r.mergers {
		m.muted.Store(true)
	}
}
