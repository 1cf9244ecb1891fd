package offload

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/transport"
)

// An extent is a range of a region that is exactly one registration, or has none.
type extent struct {
	Lo, Hi     int64
	Addr, Key  uint64 // Addr is that of Lo
	Registered bool   // if not, the served path carries its data
}

const (
	extentBytes     = 33
	extentsPerReply = am.MaxMessage / extentBytes
)

func (x extent) compare(offset int64) int { return compareRange(x.Lo, x.Hi, offset) }

// compareRange is the order in which a binary search finds the range that holds an offset.
func compareRange(lo, hi, offset int64) int {
	switch {
	case hi <= offset:
		return -1
	case lo > offset:
		return 1
	}
	return 0
}

func (x extent) at(offset int64) transport.RemoteAddr {
	return transport.RemoteAddr{Addr: x.Addr + uint64(offset-x.Lo), Offset: uint64(offset - x.Lo), Key: x.Key}
}

// extents are in order. Those that an origin knows are replaced, never changed.
// A key is good until the pool closes. An extent without one may gain one unnoticed.
type extents []extent

func (list extents) find(offset int64) (int, bool) {
	return slices.BinarySearchFunc(list, offset, extent.compare)
}

// gapBefore returns what lies before extent i, or between the last and end.
func (list extents) gapBefore(i int, end int64) extent {
	gap := extent{Hi: end}
	if i > 0 {
		gap.Lo = list[i-1].Hi
	}
	if i < len(list) {
		gap.Hi = list[i].Lo
	}
	return gap
}

func (list extents) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, list) // it fails only for a type without a fixed size
	return b
}

// decodeExtents accepts only a run of adjacent extents, which is what searching and merging rely on.
func decodeExtents(reply []byte) (extents, bool) {
	run := make(extents, len(reply)/extentBytes)
	n, err := binary.Decode(reply, binary.LittleEndian, run)
	for i, x := range run {
		if x.Lo < 0 || x.Lo >= x.Hi || i > 0 && run[i-1].Hi != x.Lo {
			return nil, false
		}
	}
	return run, err == nil && n == len(reply)
}

type extentsRequest struct {
	Region uint64
	Offset int64
}

func (s *rdma) serveExtents(_ int, payload []byte) []byte {
	request, err := job.Decode[extentsRequest](payload)
	r := s.space.Find(request.Region)
	switch {
	case err != nil || r == nil || r.Key() >= memory.SymmetricKeys:
		return nil
	case !s.onDemand(r):
		return s.registry.around(r, request.Offset).encode()
	case request.Offset < 0 || request.Offset >= r.Size():
		return nil
	}
	// The origin never asks again about a gap that it has heard of, so it hears of one only where registering has failed.
	unit := extent{Lo: request.Offset &^ (demandUnit - 1)}
	unit.Hi = min(unit.Lo+demandUnit, r.Size())
	_ = s.register(r, unit.Lo, unit.Hi) // an atomic reports a word that has no key
	around := s.registry.around(r, request.Offset)
	if i, found := around.find(request.Offset); found && around[i].Registered {
		unit = around[i]
	}
	return extents{unit}.encode()
}

// extentAt returns the extent that holds an offset.
func (s *rdma) extentAt(c *am.Context, r *memory.Remote, offset int64) (extent, error) {
	if r.Key >= memory.SymmetricKeys {
		return extent{Hi: r.Size, Addr: r.Addr, Key: r.RemoteKey, Registered: r.Registered}, nil
	}
	if known := s.known.Get(r.Rank)[r.Key].Load(); known != nil {
		if i, found := known.find(offset); found {
			return (*known)[i], nil
		}
	}
	return s.lookUpExtent(c, r, offset)
}

// lookUpExtent asks the owner of symmetric memory. An offset that it has not opened gets no key, so the served path refuses it.
func (s *rdma) lookUpExtent(c *am.Context, r *memory.Remote, offset int64) (extent, error) {
	if err := c.Fence(r.Rank); err != nil {
		return extent{}, err
	}
	reply, err := c.Call(r.Rank, am.ExtentsHandler, job.Encode(extentsRequest{r.Key, offset}))
	if err != nil {
		return extent{}, err
	}
	heard, ok := decodeExtents(reply)
	if !ok {
		return extent{}, fmt.Errorf("%w: rank %d described its extents in %d malformed bytes", wire.ErrProtocol, r.Rank, len(reply))
	}
	i, found := heard.find(offset)
	if !found {
		return extent{Lo: offset, Hi: offset + 1}, nil
	}
	for cache := &s.known.Get(r.Rank)[r.Key]; ; {
		if known := cache.Load(); cache.CompareAndSwap(known, merge(known, heard)) {
			return heard[i], nil
		}
	}
}

// merge returns what is known once a run of adjacent extents has been heard of. Replies may arrive out
// of order, so a gap never replaces a key: a transfer that has chosen RDMA relies on that.
func merge(known *extents, heard extents) *extents {
	if known == nil {
		return &heard
	}
	overlaps := func(list extents, x extent, onlyRegistered bool) bool {
		for i, _ := list.find(x.Lo); i < len(list) && list[i].Lo < x.Hi; i++ {
			if list[i].Registered || !onlyRegistered {
				return true
			}
		}
		return false
	}
	fresh := slices.DeleteFunc(slices.Clone(heard), func(x extent) bool { return overlaps(*known, x, true) })
	merged := slices.DeleteFunc(slices.Clone(*known), func(x extent) bool { return overlaps(fresh, x, false) })
	merged = append(merged, fresh...)
	slices.SortFunc(merged, func(a, b extent) int { return a.compare(b.Lo) })
	return &merged
}
