// Package edges gives the graph examples their input: an edge list as SNAP publishes them, or a generated graph.
package edges

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLine = 1 << 20

// Read reads a file with two vertex numbers on each line, apart from blank lines and comments.
// More columns may follow if extra is true.
func Read(path string, extra bool, add func(from, to int64)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	lines.Split(scanLines)
	number, edges := 1, 0
	for ; lines.Scan(); number++ {
		line, _, _ := strings.Cut(strings.TrimPrefix(lines.Text(), "\ufeff"), "#") // joined files each bring their mark
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if len(fields) > 2 && !extra && lines.Err() == nil {
			return fmt.Errorf("%s: line %d: %.60q has more than two columns (-extra ignores the rest)", path, number, line)
		}
		from, to, ok := parseEdge(fields)
		if !ok && lines.Err() == nil {
			return fmt.Errorf("%s: line %d: want two vertex numbers from 0 to 2^63-1, with tabs or spaces between them, not %.60q", path, number, line)
		} else if !ok {
			break // the line was cut short by the error
		}
		add(from, to)
		edges++
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s: line %d: longer than %d bytes", path, number, maxLine)
	case err != nil:
		return fmt.Errorf("%s: line %d: %w", path, number, err)
	case edges == 0:
		return fmt.Errorf("%s: no line holds an edge", path)
	}
	return nil
}

// scanLines is bufio.ScanLines, but a CR by itself ends a line too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func parseEdge(fields []string) (from, to int64, ok bool) {
	if len(fields) < 2 {
		return 0, 0, false
	}
	a, errA := strconv.ParseUint(fields[0], 10, 63)
	b, errB := strconv.ParseUint(fields[1], 10, 63)
	return int64(a), int64(b), errA == nil && errB == nil
}

// Generate makes one PE's share of an R-MAT graph, whose degrees are as uneven as a real
// network's. The graph is the same for any number of PEs.
func Generate(scale, me, pes int, add func(from, to int64)) {
	const edgesPerVertex = 16
	var random rand.PCG
	for i := me; i < edgesPerVertex<<scale; i += pes {
		random.Seed(uint64(i), uint64(i))
		var from, to int64
		for range scale {
			from, to = 2*from, 2*to
			switch quarter := random.Uint64() % 100; {
			case quarter < 57:
			case quarter < 76:
				to++
			case quarter < 95:
				from++
			default:
				from, to = from+1, to+1
			}
		}
		add(from, to)
	}
}
