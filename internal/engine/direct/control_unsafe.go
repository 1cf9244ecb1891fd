package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
)

// Control is the start of a rank's main segment, in the address space of whoever maps it.
// After it come the symmetric heap, at [HeapOffset], and then the arena.
// Words with different writers are on different pairs of cache lines.
type Control struct {
	watch watch
	base  uint64 // the segment's address in its owner, who sets it before any peer maps it
	_     [128 - unsafe.Sizeof(watch{}) - 8]byte

	// Event is what the owner's goroutines sleep on.
	Event EventCount
	_     [120]byte

	// Polling is 1 while the owner's waiters poll for requests, and Sleeping counts those that sleep.
	// The owner writes them, and they are only hints.
	Polling  atomic.Uint32
	Sleeping atomic.Int32
	_        [120]byte

	// Buckets has a bit for each [Bucket] of memory that a sleeper watches. The owner sets bits, and
	// a writer clears them.
	Buckets [BucketWords]atomic.Uint64
	_       [120]byte

	stripes apply.Stripes
	FastBox FastBox

	// CPUs says which rank of the host last waited on each CPU. The ranks of a host share the table
	// of one of them, and it is only a hint.
	CPUs [MaxCPUs]atomic.Uint32
}

// MaxCPUs is as many as an affinity mask can name.
const MaxCPUs = 1024

// HeapOffset is where the symmetric heap starts in a main segment.
const HeapOffset = segment.Alignment

var _ [HeapOffset - unsafe.Sizeof(Control{})]struct{}

// ControlOf returns the control words of a main segment, which has at least [HeapOffset] bytes.
func ControlOf(mem []byte) *Control { return (*Control)(unsafe.Pointer(unsafe.SliceData(mem))) }

// NewControl is ControlOf for the segment's owner, once.
func NewControl(mem []byte) *Control {
	c := ControlOf(mem)
	c.base = sys.Address(mem)
	return c
}

// Stripes returns the lock table of the segment's owner.
func (c *Control) Stripes() *apply.Stripes { return &c.stripes }

// WatchedWord returns the start of the watch, for a direct path in C. See [CDeclaration].
func (c *Control) WatchedWord() unsafe.Pointer { return unsafe.Pointer(&c.watch) }

// At returns the address of an offset in v, given v.Mapped(). The caller has checked the bounds.
func (v *View) At(c *Control, offset int64) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(c), v.Offset+offset)
}

// OwnerAddr is At in the owner's address space.
func (v *View) OwnerAddr(c *Control, offset int64) uint64 { return c.base + uint64(v.Offset+offset) }
