package osc

import (
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/foreign"
)

// lookups are the attachments of one target that an origin has asked about.
type lookups struct {
	// Both words are written under mu. Version counts what was forgotten. An answer is not kept if that
	// changed while it travelled, since it may be the very one that was taken back.
	foreign.Lookups

	mu    sync.Mutex
	table spans[*lookup]
}

type lookup struct {
	foreign.Attachment
	mem engine.Remote
}

func (l *lookup) bounds() extent { return extent{l.Start, l.End} }

func (k *lookups) forget(addr uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.Latest.Store(nil)
	k.Version.Add(1)
	k.table.remove(addr)
}

// peek returns the attachment that was used last, if it holds n > 0 bytes at an address. k may be nil.
func (k *lookups) peek(addr, n uint64) *lookup {
	if k == nil {
		return nil
	}
	if l := k.Latest.Load(); l != nil && addr-l.Start < l.End-l.Start && n-1 < l.End-addr {
		return lookupOf(l)
	}
	return nil
}

func (k *lookups) find(addr uint64) (found *lookup, version uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if found, _ = k.table.holding(addr); found != nil {
		k.Latest.Store(&found.Attachment)
	}
	return found, k.Version.Load()
}

func (k *lookups) learn(answer *lookup, version uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, known := k.table.overlapping(answer.bounds()); !known && version == k.Version.Load() {
		k.table.insert(answer)
		k.Latest.Store(&answer.Attachment)
	}
}

func (a *attachments) lookupsOf(t *target) *lookups {
	if known := t.known.Load(); known != nil {
		return known
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if t.known.CompareAndSwap(nil, new(lookups)) {
		a.lookups[t.mem.Rank] = t.known.Load()
	}
	return t.known.Load()
}

// lookUp returns the target's attachment that holds an address.
func (w *Window) lookUp(t *target, addr uint64) (*lookup, error) {
	known := w.dynamic.lookupsOf(t)
	if latest := known.peek(addr, 1); latest != nil {
		return latest, nil
	}
	found, version := known.find(addr)
	if found != nil {
		return found, nil
	}
	reply, err := w.dynamic.call(w.internal, t.mem.Rank, askAbout, addr)
	if err != nil {
		return nil, err
	}
	var d engine.Descriptor
	if copy(apply.BytesOf(&d), reply) != len(apply.BytesOf(&d)) || d.Size <= 0 || addr-d.Addr >= uint64(d.Size) {
		return nil, outOfRange("nothing is attached at %#x", addr)
	}
	found = new(lookup)
	found.mem.Init(w.pool, t.mem.Rank, d)
	found.Attachment = foreign.Attachment{Start: d.Addr, End: d.Addr + uint64(d.Size), Gate: found.mem.Gate(), Offset: d.Offset, Key: d.Key}
	known.learn(found, version)
	return found, nil
}

// A piece is the part of an operation that falls in one attachment. Its runs count from that one's start.
type piece struct {
	mem   *engine.Remote
	runs  []apply.Run
	bytes int64
}

// split cuts a layout at an address along the attachments, between elements of unit bytes.
func (w *Window) split(t *target, addr int64, runs []apply.Run, unit int64) (pieces []piece, err error) {
	for _, r := range runs {
		for block := range r.Count {
			at := uint64(addr + r.Offset + block*r.Stride)
			for left := r.Len; left > 0; {
				found, err := w.lookUp(t, at)
				if err != nil {
					return nil, err
				}
				n := min(left, int64(found.End-at)) / unit * unit
				if n == 0 {
					return nil, outOfRange("the element at %#x runs over the end of its attachment", at)
				}
				if len(pieces) == 0 || pieces[len(pieces)-1].mem != &found.mem {
					pieces = append(pieces, piece{mem: &found.mem})
				}
				last := &pieces[len(pieces)-1]
				last.runs, last.bytes = append(last.runs, apply.Run{Offset: int64(at - found.Start), Len: n, Count: 1}), last.bytes+n
				at, left = at+uint64(n), left-n
			}
		}
	}
	return pieces, nil
}
