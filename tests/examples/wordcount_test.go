package examples

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

// serialCount returns the lines that wordcount -top 0 must print for a file or directory.
func serialCount(t *testing.T, root string) []string {
	counts := map[string]int{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		for word := range bytes.FieldsFuncSeq(text, func(c rune) bool { return c == ' ' || '\t' <= c && c <= '\r' }) {
			counts[string(word)]++
		}
		return err
	}))
	lines := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
	for i, word := range lines {
		lines[i] = fmt.Sprintf("%d %s\n", counts[word], word)
	}
	return lines
}

// requireLines names only the first difference, since the output may be megabytes.
func requireLines(t *testing.T, want []string, output string) {
	t.Helper()
	got := slices.Collect(strings.Lines(output))
	for i := range min(len(want), len(got)) {
		if got[i] != want[i] {
			t.Fatalf("line %d is %.80q, not %.80q", i+1, got[i], want[i])
		}
	}
	require.Equal(t, len(want), len(got), "the number of lines")
}

func TestWordcountEqualsSerialCount(t *testing.T) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	net, err := filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(goroot)), "src", "net"))
	require.NoError(t, err)
	want := serialCount(t, net)
	require.Greater(t, len(want), 10000)
	for _, ranks := range []int{1, 2, 4, 7} {
		requireLines(t, want, example(ranks, "wordcount", "-top", "0", net).output(t))
	}
	requireLines(t, want[:10], example(4, "wordcount", net).output(t))
	requireLines(t, want[:5000], example(3, "wordcount", "-top", "5000", net).output(t))
}

// The file has several pieces, more different words than a PE combines, and words longer than a piece.
func TestWordcountOfBigFile(t *testing.T) {
	var text strings.Builder
	for i := range 300_000 {
		fmt.Fprintf(&text, "%x%c", i, " \t\n\v\f\r"[i%6])
	}
	long := strings.Repeat("long", 600_000)
	text.WriteString(long + " caf\xe9\x00 \u00a0\x85 1 " + long)
	path := writeFile(t, filepath.Join(t.TempDir(), "big"), text.String())
	want := serialCount(t, path)
	requireLines(t, want, example(3, "wordcount", "-top", "0", path).output(t))
	requireLines(t, want[:10], example(1, "wordcount", path).output(t))
}

// The big files have several pieces.
func TestWordcountReadsByteOrderMarks(t *testing.T) {
	const line = "été 𝄞 Ġ été\r\n" // in UTF-16, one byte of Ġ is a space
	dir := t.TempDir()
	for _, lines := range []int{1, 80_000} {
		text := "\ufeff" + strings.Repeat(line, lines)
		writeFile(t, filepath.Join(dir, fmt.Sprint("utf8-", lines)), text)
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			encoded, err := binary.Append(nil, order, utf16.Encode([]rune(text)))
			require.NoError(t, err)
			writeFile(t, filepath.Join(dir, fmt.Sprint(order, lines)), string(encoded))
		}
	}
	require.Equal(t, "480006 été\n240003 Ġ\n240003 𝄞\n", example(3, "wordcount", dir).output(t))
	piped := example(2, "wordcount", "/dev/stdin")
	piped.stdin = "\xff\xfea\x00 \x00a\x00"
	require.Equal(t, "2 a\n", piped.output(t))
}

func TestWordcountInputs(t *testing.T) {
	dir := t.TempDir()
	tree := filepath.Join(dir, "tree")
	file := writeFile(t, filepath.Join(tree, "a b", "text"), "to be or not to be")
	empty := writeFile(t, filepath.Join(tree, "empty"), "")
	require.NoError(t, os.Symlink("nowhere", filepath.Join(tree, "dangling")))
	require.NoError(t, os.Symlink(tree, filepath.Join(dir, "link")))

	require.Equal(t, "4 be\n4 to\n2 not\n2 or\n", example(3, "wordcount", filepath.Join(dir, "link"), file).output(t))
	require.Empty(t, example(3, "wordcount", empty).output(t))
	piped := example(3, "wordcount", "-top", "1", "/dev/stdin")
	piped.stdin = "b a b"
	require.Equal(t, "2 b\n", piped.output(t))

	example(3, "wordcount", file, filepath.Join(dir, "missing")).fails(t, "missing: no such file")
	example(3, "wordcount", file, "/proc/self/mem").fails(t, "read /proc/self/mem") // which not even root can read
	example(2, "wordcount").fails(t, "usage")
	example(2, "wordcount", "-top", "-1", file).fails(t, "usage")
}
