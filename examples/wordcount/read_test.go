package main

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// However a file is cut, its pieces hold each of its words once.
func TestPiecesMatchSerialCount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const spaces = " \t\n\v\f\r"
	path := filepath.Join(t.TempDir(), "text")
	var r reader
	for round := range 300 {
		var text []byte
		for range random.IntN(200) {
			length := random.IntN(20)
			if round%20 == 0 && random.IntN(30) == 0 {
				length = readSize - 2 + random.IntN(2*readSize)
			}
			text = append(text, bytes.Repeat([]byte{byte(random.IntN(256))}, length)...)
			text = append(text, spaces[random.IntN(len(spaces))])
		}
		text = text[:len(text)-min(len(text), round%3)]
		require.NoError(t, os.WriteFile(path, text, 0o600))

		want := map[string]int64{}
		for _, word := range strings.FieldsFunc(string(text), func(c rune) bool { return strings.ContainsRune(spaces, c) }) {
			want[word]++
		}
		counts, step := newTable(), 1+int64(random.IntN(1+len(text)/(1+round%50)))
		for p := (piece{path: path}); p.end != math.MaxInt64; p.start = p.end {
			if p.end = p.start + step; p.end >= int64(len(text)) {
				p.end = math.MaxInt64
			}
			require.NoError(t, r.read(p, func(text []byte) error {
				countText(counts, text)
				return nil
			}))
		}
		got := map[string]int64{}
		for word, count := range counts.all {
			got[string(word)] += count
		}
		require.Equal(t, want, got, "round %d, pieces of %d", round, step)
		require.Equal(t, len(want), counts.used)
	}
}
