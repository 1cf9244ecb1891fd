package lock

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
)

type rwTestName struct{}

func (rwTestName) String() string { return "the test" }

// eachRWMember runs a body on n members in this process, with a set whose counters all start at start.
func eachRWMember(t *testing.T, n int, start counter, body func(t testing.TB, s *RWSet, g *coll.Group)) {
	launchtest.InProcess(t, n, func(t testing.TB, group launchtest.Group) {
		p, err := engine.Open(engine.Options{Group: group})
		require.NoError(t, err)
		defer func() { require.NoError(t, p.Close()) }()
		require.NoError(t, p.Start())
		g, err := coll.Join(p, 1, p.Ranks())
		require.NoError(t, err)
		own, err := p.Alloc(RWAreaSize(p, n), 64)
		require.NoError(t, err)
		for kind := range rwKinds {
			copy(apply.Slice[counter](own[int(kind)*rwLine:]), []counter{start, start})
		}
		descriptors, members := make([]engine.Descriptor, n), make([]RWMember, n)
		require.NoError(t, g.Allgather(apply.Bytes(descriptors), apply.BytesOf(new(p.ExposeServed(own).Descriptor()))))
		var s RWSet
		find := func(member int) *RWMember { return &members[member] }
		s.Init(p.NewContext(), RWMembers{Ranks: p.Ranks(), Me: p.Rank(), FirstArea: descriptors[0], Find: find}, own, rwTestName{})
		for i := range members {
			members[i].Init(&s, i, descriptors[i])
		}
		body(t, &s, g)
	}, launchtest.Timeout(time.Minute), launchtest.Set("heap.max", "4M"))
}

func TestRWCountersWrapAround(t *testing.T) {
	const writer = 1 << 16
	var holders atomic.Int32
	const nearly = math.MaxUint32 - 40
	eachRWMember(t, 4, nearly<<32|nearly, func(t testing.TB, s *RWSet, _ *coll.Group) {
		for i := range 100 {
			mode, weight, try, unlock := RWShared, int32(1), (*RWDirect).TryShared, (*RWDirect).UnlockShared
			if (i+s.members.Me)%3 == 0 {
				mode, weight, try, unlock = RWExclusive, writer, (*RWDirect).TryExclusive, (*RWDirect).UnlockExclusive
			}
			if l := s.members.Find(0).Direct(); l == nil || !try(l) {
				require.NoError(t, s.Lock(context.Background(), 0, mode))
			}
			held := holders.Add(weight)
			require.True(t, held <= writer && (mode == RWExclusive) == (held == writer), "holders: %#x", held)
			runtime.Gosched()
			holders.Add(-weight)
			if l := s.members.Find(0).Direct(); l == nil {
				require.NoError(t, s.Unlock(0, mode))
			} else if next, waits := unlock(l); waits {
				s.Wake(0, next)
			}
		}
	})
}

func TestRWLockAllClosesMoreMembersThanAWordHolds(t *testing.T) {
	eachRWMember(t, 66, 0, func(t testing.TB, s *RWSet, g *coll.Group) {
		require.NoError(t, s.Lock(context.Background(), s.members.Me, RWExclusive))
		require.NoError(t, s.Unlock(s.members.Me, RWExclusive))
		require.NoError(t, g.Barrier(coll.Barrier))
		require.NoError(t, s.LockAll(context.Background()))
		require.Zero(t, apply.Slice[uint64](s.own)[2], "its flag")
		open, err := s.openMembers()
		require.NoError(t, err)
		require.Empty(t, open)
		require.NoError(t, s.UnlockAll())
	})
}

func TestRWWhichLostMembersAreInTheWay(t *testing.T) {
	at := func(writers, readers uint32) counter { return counter(writers)<<32 | counter(readers) }
	const reader, writer = uint64(RWShared) | rwTicketed, uint64(RWExclusive) | rwTicketed
	for name, c := range map[string]struct {
		record                        uint64
		recorded, completions, ticket counter
		mode                          RWMode
		want                          bool
	}{
		"no record":                 {0, 0, at(0, 0), at(1, 0), RWExclusive, false},
		"lost taking its ticket":    {uint64(RWShared), 0, at(0, 0), at(1, 0), RWExclusive, true},
		"a writer ahead":            {writer, at(0, 0), at(0, 0), at(1, 0), RWShared, true},
		"a writer behind":           {writer, at(2, 0), at(0, 0), at(1, 0), RWExclusive, false},
		"a writer that released":    {writer, at(0, 0), at(1, 0), at(2, 0), RWExclusive, false},
		"a reader before a writer":  {reader, at(0, 0), at(0, 0), at(0, 1), RWExclusive, true},
		"a reader beside a reader":  {reader, at(1, 0), at(0, 0), at(1, 1), RWShared, false},
		"a writer between readers":  {reader, at(0, 0), at(0, 0), at(1, 1), RWShared, true},
		"ahead across the wrapping": {writer, at(math.MaxUint32, 0), at(math.MaxUint32, 0), at(0, 0), RWShared, true},
	} {
		require.Equal(t, c.want, obstructs(c.record, c.recorded, c.completions, c.ticket, c.mode), name)
	}
}
