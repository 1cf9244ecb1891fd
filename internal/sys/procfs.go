package sys

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// scanFile passes a file to use piece by piece, and reports whether it read it all. os.ReadFile would
// start the network poller and make twice the system calls.
func scanFile(path string, use func([]byte)) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	piece := make([]byte, 4096)
	for {
		n, err := unix.Read(fd, piece)
		if n <= 0 {
			return err == nil
		}
		use(piece[:n])
	}
}

// readFile returns one of the kernel's small text files without its outer white space, or "" if it
// cannot be read.
func readFile(path string) string {
	var text strings.Builder
	if !scanFile(path, func(piece []byte) { text.Write(piece) }) {
		return ""
	}
	return strings.TrimSpace(text.String())
}

// countLines keeps none of the file: it runs when Go's heap may be unable to grow.
func countLines(path string) (n int64) {
	scanFile(path, func(piece []byte) { n += int64(bytes.Count(piece, []byte{'\n'})) })
	return n
}

// number reads a count. It refuses "max" and -1, which are how cgroups spell "no limit".
func number(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && n >= 0
}

// field returns the number on the line of text whose first word is name.
func field(text, name string) (int64, bool) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name+" "); ok {
			value, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			return number(value)
		}
	}
	return 0, false
}
