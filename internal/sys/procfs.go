package sys

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// readFile returns one of the kernel's small text files without its outer white space, or "" if it
// cannot be read. os.ReadFile would start the network poller and make twice the system calls.
func readFile(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	text := make([]byte, 0, 4096)
	for {
		text = slices.Grow(text, 1024)
		n, err := unix.Read(fd, text[len(text):cap(text)])
		if err != nil {
			return ""
		}
		if n == 0 {
			return strings.TrimSpace(string(text))
		}
		text = text[:len(text)+n]
	}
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
