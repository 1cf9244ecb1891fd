package offload

import (
	"fmt"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sparse"
	"github.com/farside/farside/internal/transport"
)

// rdma is a rank's use of the one lane that registers memory. It is the space's [memory.Registrar].
type rdma struct {
	job      *job.Job
	space    *memory.Space
	messages *am.Layer
	lane     transport.Lane
	least    int64 // shorter puts and gets are messages
	registry registry
	warned   atomic.Bool

	orderedWrites bool

	// known holds the extents that this rank has heard of, by rank and by symmetric region.
	known sparse.Table[[memory.SymmetricKeys]atomic.Pointer[extents]]

	atomics  bool // every rank has a NIC that can do them
	allWords bool // and the settings give it all of symmetric memory
	hinting  sync.Mutex
	hinted   atomic.Pointer[[]hintedBlock] // in order; replaced under hinting
}

func startRDMA(j *job.Job, lane transport.Lane, loop *progress.Loop, space *memory.Space, messages *am.Layer) (*rdma, error) {
	driver, err := messages.Driver(lane)
	registrar, ok := driver.(transport.Registrar)
	switch {
	case err != nil && !messages.Optional(lane):
		return nil, err
	case err != nil: // every connection will fall back, and say why
		registrar = noRegistrar{err}
	case !ok:
		return nil, fmt.Errorf("%s cannot register memory", j.Providers[lane].Name())
	}
	can := j.Everywhere(lane)
	s := &rdma{
		job: j, space: space, messages: messages, lane: lane, registry: registry{registrar: registrar, log: j.Logger()},
		known:   sparse.Make[[memory.SymmetricKeys]atomic.Pointer[extents]](j.Size()),
		atomics: can.Has(transport.Atomics), allWords: can.Has(transport.Atomics | transport.AllAtomics),
		orderedWrites: j.Caps(lane).Has(transport.OrderedWrites),
	}
	s.warned.Store(err != nil)
	s.least = j.Caps(lane).RMAFrom
	if s.allWords {
		space.NoteNICAtomics()
	}
	writesOrdered := j.Caps(lane).Has(transport.WritesPrecedeMessages)
	messages.EnableOffload(lane, func(rank int) am.Offload { return &queue{rank: rank, writesOrdered: writesOrdered} })
	messages.SetHandler(am.ExtentsHandler, s.serveExtents)
	space.SetRegistrar(s)
	loop.ExpectDeviceWrites()
	return s, nil
}

// noRegistrar stands in for a driver that did not open. Peers count on this rank's NIC for hinted words, so a hint must fail.
type noRegistrar struct{ cause error }

func (n noRegistrar) Register([]byte) (transport.Registration, error) { return nil, n.cause }

// Register implements [memory.Registrar]. What cannot be registered takes the served path,
// so it is an error only for words that belong to the NIC.
func (s *rdma) Register(r *memory.Region, lo, hi int64) error {
	if s.onDemand(r) {
		return nil
	}
	return s.register(r, lo, hi)
}

// onDemand reports whether a region is registered only where peers use it. A C program's globals
// may hold huge arrays that it never touches, and registering would make them resident.
func (s *rdma) onDemand(r *memory.Region) bool {
	return r.Key() < memory.SymmetricKeys && r.Key() != memory.HeapKey && len(r.Bytes()) > demandUnit
}

func (s *rdma) register(r *memory.Region, lo, hi int64) error {
	err := s.registry.cover(r, lo, hi)
	switch {
	case err == nil:
	case s.allWords && r.Key() < memory.SymmetricKeys:
		return unregisteredWords(err)
	case !s.warned.Swap(true):
		s.job.Logger().Warn("some memory takes the served path instead of RDMA", "cause", err)
	}
	return nil
}

// RemoteKey implements [memory.Registrar].
func (s *rdma) RemoteKey(r *memory.Region) (uint64, bool) { return s.registry.wholeKey(r.Key()) }

// Revoke implements [memory.Registrar].
func (s *rdma) Revoke(r *memory.Region) { s.registry.revoke(r.Key()) }

// Freeing implements [memory.Registrar].
func (s *rdma) Freeing(lo, hi int64) []segment.Range {
	s.forgetHint(lo)
	return s.registry.covered(memory.HeapKey, lo, hi)
}
