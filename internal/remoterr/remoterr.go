// Package remoterr carries an error to another rank. What arrives has the error's text, matches the
// same registered sentinels under [errors.Is], and keeps its code if it is [Coded].
//
// An encoding is a count of sentinels, a 32-bit hash of the text of each, a 16-bit code or 0, and the
// text. Hashes stand in for indices because two programs of one job need not link the same packages.
package remoterr

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"unicode/utf8"
)

// MaxText is how many bytes of an error's text travel.
const MaxText = 4 << 10

// Coded is an error whose code, unless it is 0, reaches other ranks.
type Coded interface {
	error
	Code() uint16
}

type sentinel struct {
	err  error
	hash uint32
}

// sentinels is written only during the initialization of packages.
var sentinels []sentinel

func init() { Register(context.Canceled, context.DeadlineExceeded) }

// Register has errors keep their identity on other ranks. Call it only from a package's init.
// It panics if two have the same text.
func Register(errs ...error) {
	for _, err := range errs {
		hash := crc32.ChecksumIEEE([]byte(err.Error()))
		if known := lookUp(hash); known == nil {
			sentinels = append(sentinels, sentinel{err, hash})
		} else if !errors.Is(known, err) {
			panic("remoterr: two sentinels cannot be told apart: " + err.Error())
		}
	}
}

func lookUp(hash uint32) error {
	if i := slices.IndexFunc(sentinels, func(s sentinel) bool { return s.hash == hash }); i >= 0 {
		return sentinels[i].err
	}
	return nil
}

// Append appends the encoding of err, which is not nil.
func Append(b []byte, err error) []byte {
	count := len(b)
	b = append(b, 0)
	for _, s := range sentinels {
		if errors.Is(err, s.err) {
			b = binary.LittleEndian.AppendUint32(b, s.hash)
			b[count]++
		}
	}
	var code uint16
	if coded, ok := errors.AsType[Coded](err); ok {
		code = coded.Code()
	}
	return append(binary.LittleEndian.AppendUint16(b, code), truncate(err.Error())...)
}

// truncate cuts between characters.
func truncate(text string) string {
	if len(text) <= MaxText {
		return text
	}
	n := MaxText
	for n > MaxText-utf8.UTFMax && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}

var errMalformed = errors.New("an error that was damaged on its way")

// Parse returns the error that all of b encodes, or one that says b is damaged. It does not keep b.
func Parse(b []byte) error {
	if len(b) == 0 || len(b) < 1+4*int(b[0])+2 {
		return errMalformed
	}
	hashes, rest := b[1:1+4*int(b[0])], b[1+4*int(b[0]):]
	e := &remoteError{text: truncate(string(rest[2:]))}
	for hash := range slices.Chunk(hashes, 4) {
		if err := lookUp(binary.LittleEndian.Uint32(hash)); err != nil {
			e.causes = append(e.causes, err)
		}
	}
	if code := binary.LittleEndian.Uint16(rest); code != 0 {
		return &codedError{e, code}
	}
	return e
}

type remoteError struct {
	text   string
	causes []error
}

func (e *remoteError) Error() string   { return e.text }
func (e *remoteError) Unwrap() []error { return e.causes }

type codedError struct {
	*remoteError
	code uint16
}

func (e *codedError) Code() uint16 { return e.code }
