package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/bits"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
)

const readSize = 64 << 10

// A reader reads pieces through one buffer, which grows to hold the longest word.
type reader struct {
	buf  []byte
	head [16 << 10]byte // the start of a file, and all of a small one
}

// read passes the text of a piece to f, in parts that hold only whole words.
func (r *reader) read(p piece, f func(text []byte) error) error {
	file, err := os.Open(p.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	in, err := r.openText(file, &p)
	if in == nil {
		return err
	}
	// Start one byte early. Whatever comes before the first space belongs to an earlier piece.
	offset, skipping := max(p.start-1, 0), p.start > 0
	if skipping {
		if _, err := file.Seek(offset, io.SeekStart); err != nil {
			return err
		}
	}
	for held := 0; ; { // r.buf[:held] is the start of a word
		r.buf = slices.Grow(r.buf[:held], readSize)
		n, err := in.Read(r.buf[held : held+readSize])
		text := r.buf[:held+n]
		if errors.Is(err, io.EOF) {
			return f(text)
		} else if err != nil {
			return err
		}
		// The piece ends at the first space from its last byte on.
		from, finished := held+int(min(max(p.end-1-offset, 0), int64(n))), false
		if i := slices.IndexFunc(text[from:], isSpace); i >= 0 {
			text, finished = text[:from+i+1], true
		}
		offset += int64(n)
		if skipping {
			i := slices.IndexFunc(text, isSpace)
			if i < 0 && offset >= p.end {
				return nil
			} else if i < 0 {
				continue
			}
			text, skipping = text[i:], false
		}
		whole := len(text)
		for whole > held && !isSpace(text[whole-1]) {
			whole--
		}
		if whole == held {
			held = len(text)
			continue
		}
		if err := f(text[:whole]); err != nil || finished {
			return err
		}
		held = copy(r.buf[:len(text)], text[whole:])
	}
}

// openText returns what to read for a piece, or nil if it has no words. UTF-16 cannot be cut at any byte,
// so the first piece of such a file stands for all of it.
func (r *reader) openText(file *os.File, p *piece) (io.Reader, error) {
	n, err := io.ReadAtLeast(file, r.head[:], 3)
	head := r.head[:n]
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("\ufeff")) {
		copy(head, "   ") // which keeps the offsets
	}
	whole := io.MultiReader(bytes.NewReader(head), file)
	switch utf16 := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")); {
	case utf16 && p.start > 0:
		return nil, nil
	case utf16:
		p.end = math.MaxInt64
		return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Reader(whole), nil
	case p.start > 0:
		return file, nil
	}
	return whole, nil
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// countText adds the words of text to t, and returns their number. It finds the edges of words
// 64 bytes at a time, because a branch on each byte would be mispredicted twice a word.
func countText(t *table, text []byte) (words int64) {
	start := 0
	before := uint64(1) // whether a space precedes the block
	for base := 0; base <= len(text); base += 64 {
		spaces := spaceBits(text[base:])
		after := spaces<<1 | before
		starts, ends := ^spaces&after, spaces&^after
		for open := before == 0; ends != 0; ends, open = ends&(ends-1), false {
			if !open {
				start, starts = base+bits.TrailingZeros64(starts), starts&(starts-1)
			}
			t.add(text[start:base+bits.TrailingZeros64(ends)], 1)
			words++
		}
		if starts != 0 {
			start = base + bits.TrailingZeros64(starts)
		}
		before = spaces >> 63
	}
	return words
}

// spaceBits sets bit i if text[i] is white space, or lies past the end.
func spaceBits(text []byte) (spaces uint64) {
	if len(text) < 64 {
		var block [64]byte
		copy(block[:], text)
		return spaceBits(block[:]) | ^uint64(0)<<len(text)
	}
	// Adding 0x80-c to each 7-bit byte sets its top bit if it is at least c.
	const each, tops = 0x0101010101010101, 0x8080808080808080
	for i := 0; i < 64; i += 8 {
		word := binary.LittleEndian.Uint64(text[i : i+8])
		low := word &^ tops
		controls := (low + (0x80-'\t')*each) &^ (low + (0x80-'\r'-1)*each)
		blanks := (low + (0x80-' ')*each) &^ (low + (0x80-' '-1)*each)
		found := (controls | blanks) &^ word & tops
		spaces = spaces>>8 | found*0x0002040810204081&(0xff<<56) // gathers the eight top bits
	}
	return spaces
}
