package convey_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// converse has a producer from Go send bursts of numbered requests, and block for the replies to each.
// Numbers are positive in requests, and negative in replies.
func converse[T any](t testing.TB, world *shmem.Team, c *convey.Conveyor[T], flush bool, encode func(int) T, decode func(T) int) {
	pes := world.NPEs()
	replies, asked, answered := make(chan struct{}, 100), make([]int, pes), make([]int, pes)
	require.NoError(t, c.Exchange(context.Background(), func(s *convey.Sender[T]) error {
		s.Go(func(s *convey.Sender[T]) error {
			random, sent := rand.New(rand.NewPCG(1, uint64(world.MyPE()))), make([]int, pes)
			for _, burst := range []int{1, 1, 3, 100, 2, 30} { // with small buffers, some end in a frame that has partly left
				for range burst {
					pe := random.IntN(pes)
					sent[pe]++
					s.Send(pe, encode(sent[pe]))
				}
				if flush {
					s.Flush()
				}
				for range burst {
					select {
					case <-replies:
					case <-s.Context().Done():
						return s.Context().Err()
					}
				}
			}
			return nil
		})
		return nil
	}, func(s *convey.Sender[T], from int, batch []T) error {
		for _, m := range batch {
			if n := decode(m); n > 0 {
				asked[from]++
				assert.Equal(t, asked[from], n, "each request comes once, and in order")
				s.Send(from, encode(-n))
			} else {
				answered[from]--
				assert.Equal(t, answered[from], n)
				replies <- struct{}{}
			}
		}
		if flush {
			s.Flush()
		}
		return nil
	}))
	assert.Empty(t, replies)
}

func TestAProducerFromGoCanWaitForAReply(t *testing.T) {
	onEveryPath(t, []int{1, 3}, func(t testing.TB, world *shmem.Team) {
		for _, flush := range []bool{false, true} {
			eachConveyor(t, world, convey.New[int32], func(c *convey.Conveyor[int32]) {
				converse(t, world, c, flush, func(n int) int32 { return int32(n) }, func(m int32) int { return int(m) })
			})
			padding := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n*n*n*n%271) }
			eachConveyor(t, world, convey.NewBytes, func(c *convey.Conveyor[[]byte]) {
				converse(t, world, c, flush, func(n int) []byte { return append(binary.AppendVarint(nil, int64(n)), padding(n)...) }, func(m []byte) int {
					n, length := binary.Varint(m)
					assert.Equal(t, padding(int(n)), m[length:])
					return int(n)
				})
			})
		}
	})
}

// No timer serves the first producer, so only Flush can bring these about.
func TestTheFirstProducerFlushes(t *testing.T) {
	onEveryPath(t, []int{3}, func(t testing.TB, world *shmem.Team) {
		handled, err := shmem.New[int64](world)
		require.NoError(t, err)
		eachConveyor(t, world, convey.New[int], func(c *convey.Conveyor[int]) {
			var replied bool
			var kept *sender
			require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
				kept = s
				for s.Send((world.MyPE()+1)%3, 1); !replied; runtime.Gosched() {
					s.Flush()
				}
				return nil
			}, func(s *sender, from int, batch []int) error {
				if batch[0] == 1 {
					s.Send(from, 2)
				} else {
					replied = true
				}
				return nil
			}))
			require.PanicsWithError(t, fmt.Sprintf("convey: Flush on PE %d: the sender's producer or exchange has ended", world.MyPE()), kept.Flush)
		})

		c, err := convey.New[int](world)
		require.NoError(t, err)
		require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
			if world.MyPE() == 0 {
				s.Send(1, 1)
				s.Flush()
				shmem.WaitUntil(world, handled, shmem.EQ, 1)
			}
			return nil
		}, func(_ *sender, from int, _ []int) error {
			shmem.AtomicInc(world.PE(from), handled)
			return nil
		}))
	})
}

func TestAHandlersFlushSendsBeforeItReturns(t *testing.T) {
	onEveryPath(t, []int{2}, func(t testing.TB, world *shmem.Team) {
		handled, err := shmem.New[int64](world)
		require.NoError(t, err)
		c, err := convey.New[int](world)
		require.NoError(t, err)
		require.NoError(t, c.Exchange(context.Background(), func(s *sender) error {
			if world.MyPE() == 0 {
				s.Send(1, 1)
			}
			return nil
		}, func(s *sender, from int, _ []int) error {
			if world.MyPE() == 0 {
				shmem.AtomicInc(world.PE(from), handled)
				return nil
			}
			s.Send(from, 2)
			s.Flush()
			shmem.WaitUntil(world, handled, shmem.EQ, 1)
			return nil
		}))
	})
}
