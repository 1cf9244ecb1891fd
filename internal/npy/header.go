// Package npy reads and writes the header of NumPy's .npy format, and converts a file's elements to Go's.
//
// A file is a magic string, a version, the length of the header, and the header: a Python dictionary with the
// element's type, the order and the shape. The elements follow, end to end. Nothing in it is a checksum.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	magic     = "\x93NUMPY"
	alignment = 64 // of the first element
	maxDims   = 64 // as in NumPy 2
	maxHeader = 16 << 20
)

// Encode returns all that precedes the elements in a file of that shape, in row-major order and this machine's
// byte order. t holds no pointers. Like NumPy, it uses the earliest version that can say so.
func Encode(t reflect.Type, shape []int) ([]byte, error) {
	if len(shape) > maxDims {
		return nil, fmt.Errorf("a .npy file has at most %d dimensions, not %d", maxDims, len(shape))
	}
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s, }", describe(asRecord(t)), tuple(shape))
	version := byte(1)
	if utf8.RuneCountInString(text) != len(text) {
		version = 3
	} else if len(text)+alignment > math.MaxUint16 {
		version = 2
	}
	start := preamble(version)
	text += strings.Repeat(" ", -(start+len(text)+1)&(alignment-1)) + "\n"
	head := binary.LittleEndian.AppendUint32(append([]byte(magic), version, 0), uint32(len(text)))
	return append(head[:start], text...), nil
}

// preamble returns where the header starts. Its length takes two bytes in version 1, and four after that.
func preamble(version byte) int {
	if version == 1 {
		return len(magic) + 4
	}
	return len(magic) + 6
}

func tuple(numbers []int) string {
	var items []string
	for _, n := range numbers {
		items = append(items, strconv.Itoa(n))
	}
	if len(items) == 1 {
		items[0] += ","
	}
	return "(" + strings.Join(items, ", ") + ")"
}

// A Header describes a file that has been found to hold all of its elements, and of the type that was asked for.
type Header struct {
	Shape   []int
	Fortran bool  // the first index varies fastest
	Start   int64 // of the elements
	Element Element
}

// Read reads the header of a file of that size, whose elements must be of type t. Beyond a little for
// each of t's fields, it allocates only the header's own length, once it knows the file to be that long.
func Read(file io.ReaderAt, size int64, t reflect.Type) (*Header, error) {
	text, start, latin1, err := readText(file, size)
	if err != nil {
		return nil, err
	}
	h := &Header{Start: start}
	descr, err := h.parse(text)
	if err != nil {
		return nil, err
	}
	if h.Element, err = match(descr, latin1, asRecord(t)); err != nil {
		return nil, fmt.Errorf("the file holds %s in the shape %s, not %v: %w", name(descr), tuple(h.Shape), t, err)
	}
	return h, h.checkSize(file, size)
}

func readText(file io.ReaderAt, size int64) (text []byte, end int64, latin1 bool, err error) {
	var first [len(magic) + 6]byte
	n, err := file.ReadAt(first[:], 0)
	version := first[len(magic)]
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, 0, false, err
	case bytes.HasPrefix(first[:n], []byte("PK")):
		return nil, 0, false, errors.New("the file is a zip archive, as numpy.savez writes: unzip it, and load one of its .npy files")
	case !strings.HasPrefix(magic, string(first[:min(n, len(magic))])):
		return nil, 0, false, fmt.Errorf("the file is not in NumPy's .npy format: it starts with %q", first[:n])
	case n < len(first):
		return nil, 0, false, fmt.Errorf("the file is cut short: it has only %d bytes", n)
	case version < 1 || version > 3 || first[len(magic)+1] != 0:
		return nil, 0, false, fmt.Errorf("the file has version %d.%d of the .npy format, and only 1.0, 2.0 and 3.0 are known", version, first[len(magic)+1])
	}
	start := int64(preamble(version))
	clear(first[start:])
	length := int64(binary.LittleEndian.Uint32(first[len(magic)+2:]))
	if length > size-start {
		return nil, 0, false, fmt.Errorf("the file is cut short or damaged: it has %d bytes, and its header alone is to have %d", size, length)
	}
	if length > maxHeader {
		return nil, 0, false, fmt.Errorf("the header is damaged: it is to have %d bytes, and the most is %d", length, maxHeader)
	}
	text = make([]byte, length)
	_, err = io.ReadFull(io.NewSectionReader(file, start, length), text)
	return text, start + length, version < 3, err
}

// parse reads the dictionary, and returns the text of the element's type.
func (h *Header) parse(text []byte) (descr []byte, err error) {
	s := &scanner{rest: text}
	var hasOrder, hasShape bool
	for range s.items('{', '}') {
		key := s.quoted()
		switch s.expect(':'); {
		case string(key) == "descr" && descr == nil:
			descr = s.value(0)
		case string(key) == "fortran_order" && !hasOrder:
			h.Fortran, hasOrder = s.boolean(), true
		case string(key) == "shape" && !hasShape:
			h.Shape, hasShape = s.shape(), true
		default:
			s.fail("the key %q is unknown or repeated", excerpt(key))
		}
	}
	if descr == nil || !hasOrder || !hasShape {
		s.fail("it lacks descr, fortran_order or shape")
	}
	if s.skipSpace(); len(s.rest) > 0 {
		s.wanted("its end")
	}
	if s.err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", s.err)
	}
	return descr, nil
}

// checkSize requires the elements to end where the file does, or where another array starts that numpy.save has
// appended. That is the only evidence that the shape is undamaged.
func (h *Header) checkSize(file io.ReaderAt, size int64) error {
	need, reach := int64(h.Element.Size), int64(h.Element.Size)
	for _, length := range h.Shape {
		if reach > math.MaxInt64/int64(max(1, length)) {
			return fmt.Errorf("the header is damaged: the shape %s is too large for any file", tuple(h.Shape))
		}
		need, reach = need*int64(length), reach*int64(max(1, length))
	}
	have := size - h.Start
	if have < need {
		return fmt.Errorf("the file is cut short or damaged: the shape %s needs %d bytes of elements, and it has %d", tuple(h.Shape), need, have)
	}
	if have > need {
		var next [len(magic)]byte
		if _, _ = file.ReadAt(next[:], h.Start+need); string(next[:]) != magic {
			return fmt.Errorf("the file is damaged: the shape %s needs %d bytes of elements, but it has %d", tuple(h.Shape), need, have)
		}
	}
	return nil
}
