package apply

import "github.com/farside/farside/internal/sys"

// pieceSize bounds the work of one call into assembly, where a goroutine cannot
// be preempted. It is a multiple of every element's size.
const pieceSize = 256 << 10

// Copy copies all of src to the start of dst, which may overlap it.
// Its stores are ordered before any later atomic operation or [Fence].
func Copy(dst, src []byte) {
	if sys.RaceEnabled && sys.RaceCopyWord(dst, src) {
		return
	}
	if len(src) <= pieceSize {
		copy(dst[:len(src):len(dst)], src)
	} else {
		copyLong(dst, src)
	}
}

func copyLong(dst, src []byte) {
	dst = dst[:len(src):len(dst)]
	if startsInside(dst, src) {
		for end := len(src); end > 0; end -= pieceSize {
			start := max(end-pieceSize, 0)
			movePiece(dst[start:end], src[start:end])
		}
		return
	}
	if !startsInside(src, dst) && copyVector(dst, src) {
		return
	}
	for start := 0; start < len(src); start += pieceSize {
		end := min(start+pieceSize, len(src))
		movePiece(dst[start:end], src[start:end])
	}
}

// movePiece is a real call so that its prologue lets the scheduler in.
//
//go:noinline
func movePiece(dst, src []byte) { copy(dst, src) }
