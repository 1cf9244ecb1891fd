//go:build !race

package apply

import (
	"sync"

	"golang.org/x/sys/cpu"
)

// A copyMethod is one of the loops in copy_amd64.s.
type copyMethod uint8

const (
	// copyTouching is AVX2 that also loads what it is about to overwrite.
	// On AMD's cores that is about 5% faster than storing alone.
	copyTouching copyMethod = iota
	// copyString is REP MOVSB, with which Intel's cores need not read the
	// lines that they overwrite.
	copyString
	// copyStreaming stores past the caches, which the data would only flush.
	copyStreaming
)

const (
	// The runtime's copy is as fast as any while the data fits in L2. From
	// 1 MiB it streams, which is slower until the data no longer fits in L3.
	vectorFrom    = 512 << 10
	streamingFrom = 8 << 20

	shortestPiece = 256
)

// cachedMethod is lazy because a hypervisor makes CPUID slow.
var cachedMethod = sync.OnceValue(func() copyMethod {
	if cpu.X86.HasERMS && isIntel() {
		return copyString
	}
	return copyTouching
})

// copyVector copies between disjoint buffers of one length if it can do so
// faster than the runtime, and reports whether it did.
func copyVector(dst, src []byte) bool {
	if len(src) < vectorFrom || !cpu.X86.HasAVX2 {
		return false
	}
	method := copyStreaming
	if len(src) < streamingFrom {
		method = cachedMethod()
	}
	for len(src) >= pieceSize+shortestPiece {
		copyPiece(method, dst, src[:pieceSize])
		dst, src = dst[pieceSize:], src[pieceSize:]
	}
	copyPiece(method, dst, src)
	return true
}

// copyPiece is a real call so that its prologue lets the scheduler in.
//
//go:noinline
func copyPiece(method copyMethod, dst, src []byte) { copyAVX2(method, &dst[0], &src[0], len(src)) }

// copyAVX2 copies n bytes, at least shortestPiece, between disjoint buffers.
//
//go:noescape
func copyAVX2(method copyMethod, dst, src *byte, n int)

func isIntel() bool
