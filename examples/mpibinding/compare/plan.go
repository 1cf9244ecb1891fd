package main

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/farside/farside/examples/mpibinding/mpi"
	"github.com/farside/farside/osc"
)

// Each rank's memory is cells, and each cell holds one type of element. In an epoch, a cell gets
// one origin's operation, or accumulates that commute from all origins. So MPI defines the outcome.
const (
	cells      = 16
	cellSize   = 512
	windowSize = cells * cellSize
)

var (
	arithmetic = []osc.Op{osc.Sum, osc.Min, osc.Max}
	bitwise    = []osc.Op{osc.BAnd, osc.BOr, osc.BXor}
	integer    = []osc.Op{osc.Sum, osc.Prod, osc.Min, osc.Max, osc.LAnd, osc.LOr, osc.LXor, osc.BAnd, osc.BOr, osc.BXor}
)

var elements = [...]struct {
	datatype *osc.Datatype
	ops      []osc.Op
}{
	mpi.Uint8:   {osc.Uint8, bitwise},
	mpi.Int32:   {osc.Int32, integer},
	mpi.Int64:   {osc.Int64, integer},
	mpi.Float64: {osc.Float64, arithmetic},
}

func elementOf(cell int) mpi.Element { return mpi.Element(cell % len(elements)) }

func sizeOf(e mpi.Element) int { return int(elements[e].datatype.Size()) }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// fill writes small whole numbers: floats then add exactly, and a compare-and-swap often matches.
func fill(random *rand.Rand, mem []byte, e mpi.Element) {
	for size := sizeOf(e); len(mem) > 0; mem = mem[size:] {
		v := random.Int64N(7) - 2
		if e == mpi.Float64 {
			v = int64(math.Float64bits(float64(v)))
		}
		copy(mem[:size], binary.LittleEndian.AppendUint64(nil, uint64(v)))
	}
}

// A step is an operation with no buffers yet, and whose displacement is in bytes.
type step struct {
	origin int
	mpi.Operation
}

// planEpoch returns every rank's steps, in the order of their targets.
func planEpoch(random *rand.Rand, ranks int) (steps []step) {
	for target := range ranks {
		for cell := range cells {
			ops := elements[elementOf(cell)].ops
			if op := pick(random, ops...); random.IntN(4) == 0 {
				for origin := range ranks {
					steps = append(steps, step{origin, planOperation(random, mpi.Accumulate, op, target, cell)})
				}
				continue
			}
			call, op := mpi.Call(random.IntN(int(mpi.CompareAndSwap)+1)), pick(random, pick(random, ops...), pick(random, ops...), osc.Replace)
			if call == mpi.CompareAndSwap && elementOf(cell) == mpi.Float64 {
				call = mpi.FetchAndOp
			}
			if (call == mpi.GetAccumulate || call == mpi.FetchAndOp) && random.IntN(5) == 0 {
				op = osc.NoOp
			}
			steps = append(steps, step{random.IntN(ranks), planOperation(random, call, op, target, cell)})
		}
	}
	return steps
}

func planOperation(random *rand.Rand, call mpi.Call, op osc.Op, target, cell int) mpi.Operation {
	o := mpi.Operation{Call: call, Op: op, Element: elementOf(cell), Rank: target, Blocks: 1, BlockLen: 1, Stride: 1}
	if call < mpi.FetchAndOp {
		o.Blocks, o.BlockLen = 1+random.IntN(5), 1+random.IntN(8)
		o.Stride = o.BlockLen + random.IntN(4)
	}
	span := ((o.Blocks-1)*o.Stride + o.BlockLen) * sizeOf(o.Element)
	o.Disp = int64(cell*cellSize + 8*random.IntN((cellSize-span)/8+1))
	return o
}
