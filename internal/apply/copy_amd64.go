//go:build !race

package apply

import "golang.org/x/sys/cpu"

// A copyMethod is one of the loops in copy_amd64.s.
type copyMethod uint8

const (
	// copyPlain is unrolled AVX2 with aligned stores.
	copyPlain copyMethod = iota
	// copyTouching also loads each line of the destination. AMD's cores keep
	// more load misses than store misses in flight, which gains 6% beyond L2.
	copyTouching
	// copyString is REP MOVSB, with which Intel's cores need not read the
	// lines that they overwrite.
	copyString
	// copyStreaming stores past the caches, which the data would only flush.
	copyStreaming
)

// The lengths from which each method beats copyPlain.
const (
	stringFrom    = 8 << 10
	touchingFrom  = 512 << 10
	streamingFrom = 8 << 20
)

var fastStrings = cpu.X86.HasERMS && isIntel()

func copyMethodFor(length int) copyMethod {
	switch {
	case length < stringFrom:
		return copyPlain
	case length >= streamingFrom:
		return copyStreaming
	case fastStrings:
		return copyString
	case length >= touchingFrom:
		return copyTouching
	}
	return copyPlain
}

// copyVector copies between disjoint buffers of one length, at least
// shortCopy, and reports whether the processor could.
func copyVector(dst, src []byte) bool {
	if !cpu.X86.HasAVX2 {
		return false
	}
	method := copyMethodFor(len(src))
	for len(src) >= pieceSize+shortCopy {
		copyPiece(method, dst, src[:pieceSize])
		dst, src = dst[pieceSize:], src[pieceSize:]
	}
	copyAVX2(method, &dst[0], &src[0], len(src))
	return true
}

// copyPiece is a real call so that its prologue lets the scheduler in.
//
//go:noinline
func copyPiece(method copyMethod, dst, src []byte) { copyAVX2(method, &dst[0], &src[0], len(src)) }

// copyAVX2 copies n bytes, at least 256, between disjoint buffers.
//
//go:noescape
func copyAVX2(method copyMethod, dst, src *byte, n int)

func isIntel() bool
