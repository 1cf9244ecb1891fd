package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
)

func TestTheArgumentThatIsNotSymmetricIsNamed(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		pe, stride, one := world.PE(1), shmem.Stride{Dst: 1, Src: 1, Block: 1, Count: 2}, shmem.SignalAdd(1)
		good, bad := alloc[uint64](t, world, 4), make([]uint64, 4)
		counter := word[int64](t, world)
		for _, c := range []struct {
			op, arg string
			call    func()
		}{
			{"Put", "dst", func() { shmem.Put(pe, bad, good) }},
			{"PutValue", "dst", func() { shmem.PutValue(pe, &bad[0], 1) }},
			{"PutNBI", "dst", func() { shmem.PutNBI(pe, bad, good) }},
			{"PutStrided", "dst", func() { shmem.PutStrided(pe, bad, good, stride) }},
			{"Get", "src", func() { shmem.Get(pe, good, bad) }},
			{"GetValue", "src", func() { shmem.GetValue(pe, &bad[0]) }},
			{"GetNBI", "src", func() { shmem.GetNBI(pe, good, bad) }},
			{"GetStrided", "src", func() { shmem.GetStrided(pe, good, bad, stride) }},
			{"AtomicAdd", "p", func() { shmem.AtomicAdd(pe, &bad[0], 1) }},
			{"AtomicFetchNBI", "p", func() { shmem.AtomicFetchNBI(pe, &good[0], &bad[0]) }},
			{"Signal", "sig", func() { shmem.Signal(pe, &bad[0], one) }},
			{"PutSignal", "sig", func() { shmem.PutSignal(pe, good, bad, &bad[0], one) }},
			{"PutSignal", "dst", func() { shmem.PutSignal(pe, bad, good, &good[0], one) }},
			{"SignalFetch", "sig", func() { shmem.SignalFetch(world, &bad[0]) }},
			{"WaitUntil", "p", func() { shmem.WaitUntil(world, &bad[0], shmem.EQ, 0) }},
			{"TestAll", "words", func() { shmem.TestAll(world, bad, nil, shmem.EQ, 0) }},
			{"Lock", "l", func() { world.Lock(new(shmem.Lock)) }},
			{"Ptr", "s", func() { shmem.Ptr(pe, bad) }},
			{"BroadcastCounter", "dst", func() { shmem.BroadcastCounter(world, bad, good, counter) }},
			{"AllToAllCounter", "counter", func() { shmem.AllToAllCounter(world, good, bad, new(int64)) }},
		} {
			assert.Regexp(t, `: `+c.arg+`, \d+ bytes at 0x\w+, is not symmetric: get it from shmem.Alloc`, refused(t, c.op, shmem.ErrNotSymmetric, c.call))
		}
	}))
}
