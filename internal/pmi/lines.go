package pmi

import (
	"bytes"
	"fmt"
	"io"
	"slices"
)

const (
	// MaxContribution is the most that one rank may give to an allgather.
	MaxContribution = 512 << 10
	// MaxRequest bounds a line from a client.
	MaxRequest = 1 << 20
)

// maxReply bounds a line from the server of a job of that size.
func maxReply(size int) int { return MaxRequest * size }

// LineReader splits a stream into lines of bounded length.
// Unlike a bufio.Scanner it can go on after an error, so a deadline may interrupt it.
type LineReader struct {
	r       io.Reader
	limit   int
	buf     []byte
	scanned int // buf[:scanned] holds no newline
}

// NewLineReader reads lines of up to about limit bytes from r.
func NewLineReader(r io.Reader, limit int) *LineReader { return &LineReader{r: r, limit: limit} }

// Next returns a line with its newline. The caller may keep it.
func (l *LineReader) Next() ([]byte, error) {
	for {
		if i := bytes.IndexByte(l.buf[l.scanned:], '\n'); i >= 0 {
			end := l.scanned + i + 1
			line := l.buf[:end:end]
			l.buf, l.scanned = l.buf[end:], 0
			return line, nil
		}
		l.scanned = len(l.buf)
		if len(l.buf) > l.limit {
			return nil, fmt.Errorf("%w: a line of over %d bytes", ErrProtocol, l.limit)
		}
		l.buf = slices.Grow(l.buf, max(1024, len(l.buf)))
		n, err := l.r.Read(l.buf[len(l.buf):cap(l.buf)])
		l.buf = l.buf[:len(l.buf)+n]
		if n == 0 && err != nil {
			return nil, err
		}
	}
}
