package apply

import (
	"bytes"
	"flag"
	"iter"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	// Seeded unless the command line, which is parsed later, says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// allowedPairs yields every operation with every type that it is defined on.
func allowedPairs() iter.Seq2[Op, Type] {
	return func(yield func(Op, Type) bool) {
		for op := Sum; op.Valid(); op++ {
			for t := Int8; t.Valid(); t++ {
				if Allowed(op, t) && !yield(op, t) {
					return
				}
			}
		}
	}
}

func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

// sameBytes is require.Equal for inner loops: cheap, and brief about long slices.
func sameBytes(t require.TestingT, want, got []byte, context ...any) {
	if bytes.Equal(want, got) {
		return
	}
	require.Len(t, got, len(want), "%v", context)
	i := 0
	for want[i] == got[i] {
		i++
	}
	end := min(i+16, len(want))
	require.Equal(t, want[i:end], got[i:end], "from byte %d; %v", i, context)
}

// fenced returns whole pages, at least n bytes, between two that fault when touched.
func fenced(t testing.TB, n int) []byte {
	page := os.Getpagesize()
	n = (n + page - 1) / page * page
	all, err := unix.Mmap(-1, 0, n+2*page, unix.PROT_NONE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(all)) })
	usable := all[page : page+n : page+n]
	require.NoError(t, unix.Mprotect(usable, unix.PROT_READ|unix.PROT_WRITE))
	return usable
}

func newGuard() *Guard { return &Guard{Table: new(Stripes), Holder: 1} }
