package examples

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestPageRank(t *testing.T) {
	dir := t.TempDir()
	file := func(text string) string { return writeFile(t, filepath.Join(dir, "edges.txt"), text) }
	// Two vertices point to a third, which points nowhere. Their ranks solve to 10/47, 10/47 and 27/47.
	const list = "# FromNodeId\tToNodeId\n9000000000\t5\n0\t5\n"
	const want = "3 vertices\nvertex 5: 0.574468\nvertex 0: 0.212766\nvertex 9000000000: 0.212766\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(list, "\n", "\r\n"))
	require.NoError(t, err)
	require.Equal(t, want, example(1, "pagerank", file(list)).output(t))
	require.Equal(t, want, example(5, "pagerank", file(wide)).output(t))
	require.Equal(t, want, example(2, "pagerank", "-extra", file(strings.ReplaceAll(list, "\n", "\t1.5\r"))).output(t))
	require.Equal(t, example(1, "pagerank", "-scale", "8").output(t), example(3, "pagerank", "-scale", "8").output(t))
	example(2, "pagerank", file(list+"1 x\n")).fails(t, "edges.txt: line 4: ")
}

func TestMatmul(t *testing.T) {
	require.Equal(t, "all 37 by 37 elements of the product are right\n", example(3, "matmul", "-n", "37", "-block", "8").output(t))

	path := filepath.Join(t.TempDir(), "product.npy")
	example(5, "matmul", "-n", "2", "-save", path).output(t)
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	var want []byte
	for _, element := range []float64{1, -1, 2, -4} { // [0 1; 1 2] times [0 -2; 1 -1]
		want = binary.LittleEndian.AppendUint64(want, math.Float64bits(element))
	}
	require.Equal(t, want, saved[128:])
}
