package probe

import (
	"runtime"
	"strconv"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// A marker is a function of package trace, and where its calls are counted.
type marker struct {
	function string
	series   Series
	classed  bool // its arguments are (class, value), and the class is added to series
}

var markers = [...]marker{
	{"Waited", OtherWaits, true},
	{"Registered", Registrations, false},
	{"Released", Releases, false},
}

// newCounts makes the kernel's copy of a [Snapshot]: an array of buckets, series after series.
func newCounts() (*ebpf.Map, error) {
	return ebpf.NewMap(&ebpf.MapSpec{Name: "farside_counts", Type: ebpf.Array, KeySize: 4, ValueSize: 16, MaxEntries: allSeries * buckets})
}

// argumentOffsets says where struct pt_regs holds the first two integer arguments of a Go call.
func argumentOffsets() (first, second int16) {
	if runtime.GOARCH == "arm64" {
		return 0, 8 // R0, R1
	}
	return 80, 40 // RAX, RBX
}

// The program's variables. Helper calls keep these registers.
const (
	key   = asm.R6
	value = asm.R7
)

func (m marker) load(counts *ebpf.Map) (*ebpf.Program, error) {
	program := append(m.readArguments(), addBucket()...)
	program = append(program,
		asm.StoreMem(asm.RFP, -4, key, asm.Word),
		asm.LoadMapPtr(asm.R1, counts.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "exit"),
		asm.Mov.Imm(asm.R1, 1),
		asm.StoreXAdd(asm.R0, asm.R1, asm.DWord), // Bucket.Count
		asm.Add.Imm(asm.R0, 8),
		asm.StoreXAdd(asm.R0, value, asm.DWord), // Bucket.Sum
		asm.Mov.Imm(asm.R0, 0).WithSymbol("exit"),
		asm.Return(),
	)
	return ebpf.NewProgram(&ebpf.ProgramSpec{Name: "farside_marker", Type: ebpf.Kprobe, Instructions: program, License: "Apache-2.0"})
}

// readArguments sets value, and sets key to the series. R1 points to the caller's registers.
func (m marker) readArguments() asm.Instructions {
	first, second := argumentOffsets()
	if !m.classed {
		return asm.Instructions{asm.LoadMem(value, asm.R1, first, asm.DWord), asm.Mov.Imm(key, int32(m.series))}
	}
	return asm.Instructions{
		asm.LoadMem(value, asm.R1, second, asm.DWord),
		asm.LoadMem(key, asm.R1, first, asm.DWord),
		asm.And.Imm(key, 0xff), // Go leaves the rest of a byte's register undefined
		asm.JLE.Imm(key, int32(BarrierWaits), "known"),
		asm.Mov.Imm(key, 0), // a class from a later version counts as other
		asm.Add.Imm(key, int32(m.series)).WithSymbol("known"),
	}
}

// addBucket turns key from a series into the index of value's bucket, by a binary search for its top bit.
func addBucket() asm.Instructions {
	program := asm.Instructions{
		asm.Mul.Imm(key, buckets),
		asm.JSGE.Imm(value, 0, "search"),
		asm.Mov.Imm(value, 0),
		asm.Mov.Reg(asm.R1, value).WithSymbol("search"),
	}
	for shift := int32(32); shift > 0; shift /= 2 {
		program = append(program,
			asm.Mov.Reg(asm.R2, asm.R1).WithSymbol(step(shift)),
			asm.RSh.Imm(asm.R2, shift),
			asm.JEq.Imm(asm.R2, 0, step(shift/2)),
			asm.Mov.Reg(asm.R1, asm.R2),
			asm.Add.Imm(key, shift),
		)
	}
	return append(program, asm.Add.Reg(key, asm.R1).WithSymbol(step(0))) // R1 is now 0 or 1
}

func step(shift int32) string { return "shift" + strconv.Itoa(int(shift)) }
