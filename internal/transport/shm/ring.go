package shm

import (
	"errors"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
)

// A ring is a run of records, each starting on a cache line with a stamp: its position in the
// stream and its length. The reader polls the stamp itself, so a short message crosses between
// cores as one line. The store of a stamp publishes its record, and the store of consumed frees it.
const (
	line       = 64
	stampSize  = 8
	lengthBits = 24

	// maxRecord is small enough that the reader empties one record while the writer fills the next.
	maxRecord = 16<<10 - stampSize
)

var errCorrupt = errors.New("shm: a queue was overwritten")

// side holds the words that one end of a connection writes. The other end only clears flags.
type side struct {
	consumed atomic.Uint64 // how far this end has read
	_        [2*line - 8]byte

	// This end sets a flag and then looks at the ring; the other changes the ring and then looks
	// at the flag. All four are sequentially consistent, so one of them sees the other.
	asleep    atomic.Uint32 // ring the doorbell after writing a record
	wantsRoom atomic.Uint32 // ring it after freeing one, too
	_         [2*line - 8]byte
}

type ring struct {
	mem   []byte
	words []atomic.Uint64 // the same memory
	mask  uint64

	// Data at the start of a line can look like the stamp that is due there on the next lap.
	// Looking costs the writer a cache miss, so it does only for a lap after a long record.
	suspectUntil uint64
}

func newRing(mem []byte) ring {
	return ring{mem: mem, words: apply.Slice[atomic.Uint64](mem), mask: uint64(len(mem) - 1)}
}

func (r *ring) stamp(position uint64) *atomic.Uint64 { return &r.words[position&r.mask/stampSize] }

func stampOf(position uint64) uint64 { return (position/line + 1) << lengthBits }

// length returns the size of the record at position, or 0 if it has not been written.
func (r *ring) length(position uint64) uint64 {
	if n := r.stamp(position).Load() ^ stampOf(position); n < 1<<lengthBits {
		return n
	}
	return 0
}

func recordSize(length uint64) uint64 { return (stampSize + length + line - 1) &^ (line - 1) }

// write makes one record of a prefix of head and body, within room bytes, and returns its length.
// The line after that room must be free as well.
func (r *ring) write(position, room uint64, head, body []byte) uint64 {
	at := position & r.mask
	n := min(uint64(len(head)+len(body)), maxRecord, min(room, uint64(len(r.mem))-at)-stampSize)
	next := position + recordSize(n)
	if next < r.suspectUntil && r.length(next) != 0 {
		r.stamp(next).Store(0)
	}
	if next > position+line {
		r.suspectUntil = next + uint64(len(r.mem))
	}
	record := r.mem[at+stampSize:][:n]
	if rest := record[copy(record, head):]; len(rest) > 0 {
		apply.Copy(rest, body[:len(rest)])
	}
	apply.Publish(r.stamp(position), stampOf(position)|n)
	return n
}

// read returns the record at position, if it is there.
func (r *ring) read(position uint64) ([]byte, error) {
	n, at := r.length(position), position&r.mask+stampSize
	if at+n > uint64(len(r.mem)) {
		return nil, errCorrupt
	}
	return r.mem[at : at+n], nil
}
