//go:build !race

package apply

import "golang.org/x/sys/cpu"

// A kernel is one of the loops in reduce_amd64.s, which defines them in this
// order. They are numbers because a call through a func value would make its
// pointers escape.
type kernel uint8

const (
	noKernel kernel = iota
	sum8
	sum16
	sum32
	sum64
	sumF32
	sumF64
	prod8
	prod16
	prod32
	prod64
	prodF32
	prodF64
	minI8
	minI16
	minI32
	minI64
	minU8
	minU16
	minU32
	minU64
	minF32
	minF64
	maxI8
	maxI16
	maxI32
	maxI64
	maxU8
	maxU16
	maxU32
	maxU64
	maxF32
	maxF64
	land8
	land16
	land32
	land64
	lor8
	lor16
	lor32
	lor64
	lxor8
	lxor16
	lxor32
	lxor64
	band
	bor
	bxor
	kernelCount
)

var kernels = [Types][NoOp + 1]kernel{
	// The columns: invalid, Sum, Prod, Min, Max, LAnd, LOr, LXor, BAnd, BOr, BXor.
	Int8:       {0, sum8, prod8, minI8, maxI8, land8, lor8, lxor8, band, bor, bxor},
	Int16:      {0, sum16, prod16, minI16, maxI16, land16, lor16, lxor16, band, bor, bxor},
	Int32:      {0, sum32, prod32, minI32, maxI32, land32, lor32, lxor32, band, bor, bxor},
	Int64:      {0, sum64, prod64, minI64, maxI64, land64, lor64, lxor64, band, bor, bxor},
	Uint8:      {0, sum8, prod8, minU8, maxU8, land8, lor8, lxor8, band, bor, bxor},
	Uint16:     {0, sum16, prod16, minU16, maxU16, land16, lor16, lxor16, band, bor, bxor},
	Uint32:     {0, sum32, prod32, minU32, maxU32, land32, lor32, lxor32, band, bor, bxor},
	Uint64:     {0, sum64, prod64, minU64, maxU64, land64, lor64, lxor64, band, bor, bxor},
	Float32:    {Sum: sumF32, Prod: prodF32, Min: minF32, Max: maxF32},
	Float64:    {Sum: sumF64, Prod: prodF64, Min: minF64, Max: maxF64},
	Complex64:  {Sum: sumF32},
	Complex128: {Sum: sumF64},
	Bool:       {LAnd: land8, LOr: lor8, LXor: lxor8},
	Byte:       {BAnd: band, BOr: bor, BXor: bxor},
}

// alignFrom is the length from which aligning the stores repays a scalar start.
const alignFrom = 4 << 10

// combineVector does combine up to the last whole vector, and returns the
// number of bytes done.
func combineVector(op Op, t Type, dst, a, b []byte) int {
	k := kernels[t][op]
	if k == noKernel || !cpu.X86.HasAVX2 {
		return 0
	}
	head := int(-address(dst) % vectorBlock)
	if head != 0 && len(dst) >= alignFrom && head%t.Size() == 0 {
		combineScalar(op, t, dst[:head], a[:head], b[:head])
	} else {
		head = 0
	}
	end := len(dst) - (len(dst)-head)&(vectorBlock-1)
	for at := head; at < end; at += pieceSize {
		combinePiece(k, &dst[at], &a[at], &b[at], min(end-at, pieceSize))
	}
	return end
}

// combineRows combines the packed in into the disjoint blocks that r names in mem, which lie in one span.
// It picks the kernel once for all of them, and reports false if there is none.
func combineRows(op Op, t Type, mem []byte, r Run, in []byte) bool {
	k, whole := kernels[t][op], r.Len&-vectorBlock
	if k == noKernel || !cpu.X86.HasAVX2 || whole == 0 {
		return false
	}
	first, _, _ := mem[r.Offset:][:r.Len], mem[r.Offset+(r.Count-1)*r.Stride:][:r.Len], in[:r.Count*r.Len] // the bounds
	combineAVX2(k, &first[0], &first[0], &in[0], whole, r.Count, r.Stride, r.Len)
	for i := int64(0); whole < r.Len && i < r.Count; i++ {
		rest := mem[r.Offset+i*r.Stride:][whole:r.Len]
		combineScalar(op, t, rest, rest, in[i*r.Len:][whole:r.Len])
	}
	return true
}

// combinePiece is a real call so that its prologue lets the scheduler in.
//
//go:noinline
func combinePiece(k kernel, dst, a, b *byte, n int) { combineAVX2(k, dst, a, b, int64(n), 1, 0, 0) }

// combineAVX2 runs k on one row or more, each of n bytes, a multiple of vectorBlock.
// Those of dst and a are stride apart, and those of b bStride.
//
//go:noescape
func combineAVX2(k kernel, dst, a, b *byte, n, rows, stride, bStride int64)
