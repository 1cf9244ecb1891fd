//go:build !race

package apply

import (
	"fmt"
	"testing"

	"golang.org/x/sys/cpu"
)

// Any one processor chooses only some of the methods, and only for long copies.
func TestEveryCopyMethod(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("the processor has no AVX2")
	}
	for method := copyTouching; method <= copyStreaming; method++ {
		t.Run(fmt.Sprint(method), func(t *testing.T) {
			checkCopies(t, shortestPiece, shortestPiece+260, func(dst, src []byte) { copyPiece(method, dst, src) })
		})
	}
}

func TestWithoutAVX2(t *testing.T) {
	had := cpu.X86.HasAVX2
	cpu.X86.HasAVX2 = false
	t.Cleanup(func() { cpu.X86.HasAVX2 = had })
	TestLongCopies(t)
	TestReduceAcrossPieces(t)
}
