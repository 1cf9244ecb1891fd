package engine

import (
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/transport"
)

// A region's key travels in its descriptor. Symmetric memory has none, and grows, so an origin asks
// the owner for its extents when it first goes beyond those that it knows.
const (
	keyService = 1

	extentBytes     = 32
	extentsPerReply = MaxMessage / extentBytes

	// keyPresent is added to a device's key, which may be any 32 bits.
	keyPresent = 1 << 32
)

// An extent is a range of a region that has one registration, or none.
type extent struct {
	Lo, Hi int64
	Addr   uint64 // of Lo
	Key    uint64 // 0 if the served path carries its data
}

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
	return transport.RemoteAddr{Addr: x.Addr + uint64(offset-x.Lo), Key: uint32(x.Key)}
}

// remoteKeys are the extents that an origin knows, in order. They are replaced, never changed.
// A key is good until the pool closes. An extent without one may gain one unnoticed.
type remoteKeys []extent

// serveExtents returns the extents around an offset of a region, with the gaps between them.
func (p *Pool) serveExtents(_ int, request []byte) []byte {
	var fields [2]int64 // the region's key, and the offset
	copy(apply.Bytes(fields[:]), request)
	r := p.regions[uint64(fields[0])]
	if r == nil {
		return nil
	}
	return apply.Bytes(r.extentsAround(fields[1]))
}

func (r *Region) extentsAround(offset int64) (around []extent) {
	size := r.Size() // first: whatever is open has been offered for registration
	k := &r.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	i, _ := slices.BinarySearchFunc(k.extents, offset, extent.compare)
	for i = max(0, i-extentsPerReply/4); i <= len(k.extents) && len(around)+2 <= extentsPerReply; i++ {
		if gap := k.gapBefore(i, size); gap.Lo < gap.Hi {
			around = append(around, gap)
		}
		if i < len(k.extents) {
			around = append(around, k.extents[i])
		}
	}
	return around
}

// extentAt returns the extent that holds an offset.
func (h *Context) extentAt(r *Remote, offset int64) (extent, error) {
	if r.Key >= firstFreeKey {
		return extent{Hi: r.Size, Addr: r.Addr, Key: r.RDMA}, nil
	}
	if known := r.keys.Load(); known != nil {
		if i, found := slices.BinarySearchFunc(*known, offset, extent.compare); found {
			return (*known)[i], nil
		}
	}
	return h.lookUpExtent(r, offset)
}

// lookUpExtent asks the owner. An offset that it has not opened gets no key, so the served path refuses it.
func (h *Context) lookUpExtent(r *Remote, offset int64) (extent, error) {
	reply, err := h.Call(r.Rank, keyService, apply.Bytes([]int64{int64(r.Key), offset}))
	if err != nil {
		return extent{}, err
	}
	news, ok := decodeExtents(reply)
	if !ok {
		return extent{}, fmt.Errorf("%w: rank %d described its extents in %d malformed bytes", wire.ErrProtocol, r.Rank, len(reply))
	}
	i, found := slices.BinarySearchFunc(news, offset, extent.compare)
	if !found {
		return extent{Lo: offset, Hi: offset + 1}, nil
	}
	for {
		known := r.keys.Load()
		if r.keys.CompareAndSwap(known, known.with(news)) {
			return news[i], nil
		}
	}
}

// decodeExtents accepts only a run of adjacent extents, which is what searching and merging rely on.
func decodeExtents(reply []byte) (remoteKeys, bool) {
	run := make(remoteKeys, len(reply)/extentBytes)
	copy(apply.Bytes(run), reply)
	for i, x := range run {
		if x.Lo < 0 || x.Lo >= x.Hi || i > 0 && run[i-1].Hi != x.Lo {
			return nil, false
		}
	}
	return run, len(reply)%extentBytes == 0
}

// with returns what is known once a run of adjacent extents has been heard of. Replies may arrive out
// of order, so a gap in the news never replaces a key: a transfer that has chosen RDMA relies on that.
func (known *remoteKeys) with(news remoteKeys) *remoteKeys {
	if known == nil {
		return &news
	}
	overlaps := func(list remoteKeys, x extent, keyed bool) bool {
		i, _ := slices.BinarySearchFunc(list, x.Lo, extent.compare)
		for ; i < len(list) && list[i].Lo < x.Hi; i++ {
			if list[i].Key != 0 || !keyed {
				return true
			}
		}
		return false
	}
	fresh := slices.DeleteFunc(slices.Clone(news), func(x extent) bool { return overlaps(*known, x, true) })
	merged := slices.DeleteFunc(slices.Clone(*known), func(x extent) bool { return overlaps(fresh, x, false) })
	merged = append(merged, fresh...)
	slices.SortFunc(merged, func(a, b extent) int { return a.compare(b.Lo) })
	return &merged
}
