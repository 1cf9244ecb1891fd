package apply

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

// checkCopies runs move at every alignment of the destination within a block,
// and every length from shortest to longest, between guard bytes.
func checkCopies(t *testing.T, shortest, longest int, move func(dst, src []byte)) {
	const block = 128
	guards := noise(1, longest+3*block)
	source := fenced(t, longest)
	copy(source, noise(2, len(source)))
	got, want := bytes.Clone(guards), bytes.Clone(guards)
	for at := block; at < 2*block; at++ {
		for n := shortest; n <= longest; n++ {
			src := source[:n] // against the page before, or the page after
			if (at+n/block)%2 == 0 {
				src = source[len(source)-n:]
			}
			copy(got, guards)
			copy(want, guards)
			copy(want[at:], src)
			move(got[at:], src)
			if !bytes.Equal(want, got) {
				sameBytes(t, want, got, "at", at, "length", n)
			}
		}
	}
}

func TestCopyAtEveryAlignmentAndLength(t *testing.T) { checkCopies(t, 0, 300, Copy) }

func TestLongCopies(t *testing.T) {
	source := noise(1, 9<<20)
	for _, n := range []int{4096, pieceSize, pieceSize + 1, 2 * pieceSize, 2*pieceSize + 255, 2*pieceSize + 256, 1<<20 + 77, 8<<20 + 3} {
		got := make([]byte, n+10)
		Copy(got[5:], source[3:][:n])
		sameBytes(t, source[3:][:n], got[5:5+n], n)
		require.Equal(t, make([]byte, 10), append(got[:5], got[5+n:]...), "guards of %d", n)
	}
}

func TestCopyOverlapping(t *testing.T) {
	for _, n := range []int{100, 5000, pieceSize + 1, 2*pieceSize + 9} {
		start := noise(1, 3*n)
		for _, shift := range []int{-n, 1 - n, -33, -1, 0, 1, 33, n - 1, n} {
			got, want := bytes.Clone(start), bytes.Clone(start)
			copy(want[n+shift:], start[n:2*n])
			Copy(got[n+shift:], got[n:2*n])
			sameBytes(t, want, got, n, shift)
		}
	}
}

func TestCopyNeverTruncates(t *testing.T) {
	for _, n := range []int{8, 2 * pieceSize} {
		require.Panics(t, func() { Copy(make([]byte, n-1, n), make([]byte, n)) })
	}
}
