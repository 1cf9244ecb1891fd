package convey_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// A note is a message of a seeded program. Its 20 bytes do not divide a buffer.
type note struct {
	Seed           uint32 // decides all that its handler sends
	Origin, Sender uint32
	Sequence       uint32 // among its sender's notes to this PE
	Depth          uint32
}

// A program says what each producer and handler sends, so a plain loop can predict the outcome.
type program struct {
	seed                  uint64
	pes, producers, notes int
}

func (p program) produce(pe, producer int, send func(to int, n note)) {
	random := rand.New(rand.NewPCG(p.seed, uint64(pe<<8|producer)))
	hot := random.IntN(p.pes)
	for range random.IntN(2*p.notes + 1) {
		to := hot
		if random.IntN(3) > 0 {
			to = random.IntN(p.pes)
		}
		send(to, note{Seed: random.Uint32(), Depth: uint32(random.IntN(4))})
	}
}

func (p program) handle(n note, send func(to int, n note)) {
	random := rand.New(rand.NewPCG(p.seed, uint64(n.Seed)))
	for i := random.IntN(3); i > 0 && n.Depth > 0; i-- {
		send(random.IntN(p.pes), note{Seed: random.Uint32(), Depth: n.Depth - 1})
	}
}

type receipt struct{ from, seed uint32 }

// model returns what a PE must receive, and how often.
func (p program) model(me int) map[receipt]int {
	want := map[receipt]int{}
	var from func(pe int) func(int, note)
	from = func(pe int) func(int, note) {
		return func(to int, n note) {
			if to == me {
				want[receipt{uint32(pe), n.Seed}]++
			}
			p.handle(n, from(to))
		}
	}
	for pe := range p.pes {
		for producer := range p.producers {
			p.produce(pe, producer, from(pe))
		}
	}
	return want
}

// A codec carries notes in a conveyor's messages.
type codec[T any] struct {
	encode func(note) T
	decode func(T) (note, error)
}

var typed = codec[note]{func(n note) note { return n }, func(n note) (note, error) { return n, nil }}

// padding gives notes many lengths, a few of them longer than several small buffers.
func padding(n note) []byte {
	length := n.Seed % 140
	if n.Seed%23 == 0 {
		length = n.Seed % 1500
	}
	return bytes.Repeat([]byte{byte(n.Seed), byte(n.Seed >> 8), byte(n.Sequence)}, int(length))[:length]
}

var anyLength = codec[[]byte]{
	func(n note) []byte {
		b, _ := binary.Append(nil, binary.LittleEndian, n)
		return append(b, padding(n)...)
	},
	func(b []byte) (n note, err error) {
		size, err := binary.Decode(b, binary.LittleEndian, &n)
		if err == nil && !bytes.Equal(b[size:], padding(n)) {
			err = fmt.Errorf("%+v has the wrong padding", n)
		}
		return n, err
	},
}

func checkProgram[T any](t testing.TB, team *shmem.Team, c *convey.Conveyor[T], code codec[T], p program) {
	me := team.MyPE()
	numbering := func(sender int) func(s *convey.Sender[T]) func(int, note) {
		sent := make([]uint32, p.pes)
		return func(s *convey.Sender[T]) func(int, note) {
			return func(to int, n note) {
				n.Origin, n.Sender, n.Sequence = uint32(me), uint32(sender), sent[to]
				sent[to]++
				s.Send(to, code.encode(n))
			}
		}
	}
	got, next, main, handling := map[receipt]int{}, map[[2]uint32]uint32{}, numbering(0), false
	err := c.Exchange(context.Background(), func(s *convey.Sender[T]) error {
		for producer := 1; producer < p.producers; producer++ {
			s.Go(func(s *convey.Sender[T]) error {
				p.produce(me, producer, numbering(producer)(s))
				return nil
			})
		}
		p.produce(me, 0, main(s))
		return nil
	}, func(s *convey.Sender[T], from int, batch []T) error {
		if handling || len(batch) == 0 {
			return fmt.Errorf("a batch of %d, nested: %v", len(batch), handling)
		}
		handling = true
		defer func() { handling = false }()
		for _, message := range batch {
			n, err := code.decode(message)
			sender := [2]uint32{n.Origin, n.Sender}
			if err != nil || int(n.Origin) != from || n.Sequence != next[sender] {
				return fmt.Errorf("%+v from PE %d, when number %d was due: %w", n, from, next[sender], err)
			}
			next[sender]++
			got[receipt{n.Origin, n.Seed}]++
			p.handle(n, main(s))
		}
		return nil
	})
	require.NoError(t, err, "%+v", p)
	require.Equal(t, p.model(me), got, "%+v", p)
}

// checkPrograms runs exchanges back to back, so that a fast PE starts one while others finish the last.
func checkPrograms(t testing.TB, team *shmem.Team, notes int) {
	n := team.NPEs()
	programs := []program{{1, n, 1, notes}, {2, n, 1, 0}, {3, n, 1, 1}, {4, n, 3, notes / 2}}
	eachConveyor(t, team, convey.New[note], func(c *convey.Conveyor[note]) {
		for _, p := range programs {
			checkProgram(t, team, c, typed, p)
		}
	})
	eachConveyor(t, team, convey.NewBytes, func(c *convey.Conveyor[[]byte]) {
		for _, p := range programs {
			p.notes = (p.notes + 2) / 3
			checkProgram(t, team, c, anyLength, p)
		}
	})
}

func TestExchangeMatchesModel(t *testing.T) {
	sizes := []int{1, 2, 5, 8}
	if testing.Short() {
		sizes = []int{2, 5}
	}
	onEveryPath(t, sizes, func(t testing.TB, world *shmem.Team) { checkPrograms(t, world, 400/world.NPEs()) })
}

// With 75 PEs the default is two hops, the last row is short and the tree has three levels.
func TestLargeTeam(t *testing.T) {
	if testing.Short() {
		t.Skip("needs 75 PEs")
	}
	launchtest.InProcess(t, 75, teams.InWorld(func(t testing.TB, world *shmem.Team) {
		c, err := convey.New[note](world)
		require.NoError(t, err)
		checkProgram(t, world, c, typed, program{1, 75, 2, 10})
		err = c.Exchange(context.Background(), func(*convey.Sender[note]) error { return failOn(world, 74) }, nil)
		requireFailure(t, world, err, 74)
		checkProgram(t, world, c, typed, program{2, 75, 1, 10})
		require.NoError(t, c.Close())
	}), launchtest.Set("heap.max", "8M"))
}

func TestTeams(t *testing.T) {
	onEveryPath(t, []int{5}, func(t testing.TB, world *shmem.Team) {
		reversed, err := world.SplitStrided(4, -2, 3)
		require.NoError(t, err)
		if reversed != nil {
			checkPrograms(t, reversed, 20)
			require.NoError(t, reversed.Close())
		}
		checkPrograms(t, world, 3) // after the PEs have made different numbers of conveyors
	})
}
