package examples

import (
	"compress/gzip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A diamond with a tail, and an edge that nothing reaches.
const edgeList = "# FromNodeId\tToNodeId\n1\t2\n1\t3\n2\t4\n3\t4\n9000000000\t4\n7\t8\n"

func TestBFS(t *testing.T) {
	dir := t.TempDir()
	file := func(text string) string { return writeFile(t, filepath.Join(dir, "edges.txt"), text) }
	var zipped strings.Builder
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(edgeList))
	require.NoError(t, err)
	require.NoError(t, w.Close())

	const size = "7 vertices, 6 edges\n"
	const want = size + "level 0: 1\nlevel 1: 2\nlevel 2: 1\nlevel 3: 1\nreached 5 from vertex 1\n"
	untidy := "\ufeff" + strings.NewReplacer("\t", "  ", "\n", " \r\n\r\n").Replace(edgeList) + "# the end"
	require.Equal(t, want, example(1, "bfs", file(edgeList)).output(t))
	require.Equal(t, want, example(3, "bfs", file(untidy)).output(t))
	require.Equal(t, want, example(2, "bfs", writeFile(t, filepath.Join(dir, "edges.gz"), zipped.String())).output(t))
	require.Equal(t, want, example(2, "bfs", "-extra", file(strings.ReplaceAll(edgeList, "\n", "\t-1\n"))).output(t))
	require.Equal(t, size+"level 0: 1\nlevel 1: 1\nreached 2 from vertex 3\n",
		example(3, "bfs", "-directed", "-source", "3", file(edgeList)).output(t))

	for _, bad := range []string{"5", "5 six", "5 6 7", "5 -6", "5,6", "5 9223372036854775808", strings.Repeat("5", 2<<20)} {
		example(2, "bfs", file(edgeList+bad+"\n1 2\n")).fails(t, "edges.txt: line 8: ")
	}
	example(2, "bfs", file("# nothing\n")).fails(t, "no line holds an edge")
	example(2, "bfs", "-source", "5", file(edgeList)).fails(t, "no vertex 5")
	example(2, "bfs", writeFile(t, filepath.Join(dir, "cut.gz"), zipped.String()[:40])).fails(t, "unexpected EOF")
}
