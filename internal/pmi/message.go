// Package pmi speaks the PMI-1 wire protocol, which Slurm, Hydra and Flux serve and MPICH expects.
//
// [Client] uses plain PMI-1 and works with any of those servers. [Server] serves plain PMI-1, and also an
// extension whose commands start with "farside_". [ExtendedClient] is the client of that extension.
//
// A rank has one connection, and MPICH in the same process expects it to be its own. Either client can therefore
// relay for a guest: it takes the guest's requests from a socket that stands in for the real one.
package pmi

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrProtocol marks a message that breaks the protocol.
var ErrProtocol = errors.New("PMI protocol error")

// encoding carries bytes and free text as a value, which must hold no space, newline or '='.
var encoding = base64.RawURLEncoding

type field struct{ key, value string }

// message is one line: "cmd=NAME key=value ...".
type message struct {
	cmd    string
	fields []field
}

func command(name string) message { return message{cmd: name} }

func (m message) with(key, value string) message {
	m.fields = append(m.fields, field{key, value})
	return m
}

func (m message) withInt(key string, n int64) message { return m.with(key, strconv.FormatInt(n, 10)) }

func (m message) withBytes(key string, b []byte) message {
	return m.with(key, encoding.EncodeToString(b))
}

func (m message) withRanks(key string, ranks []int) message {
	words := make([]string, len(ranks))
	for i, rank := range ranks {
		words[i] = strconv.Itoa(rank)
	}
	return m.with(key, strings.Join(words, ","))
}

func (m message) withCause(text string) message { return m.withBytes("cause", []byte(text)) }

// line is the message as it travels, newline included.
func (m message) line() []byte {
	b := append([]byte("cmd="), m.cmd...)
	for _, f := range m.fields {
		b = append(b, ' ')
		b = append(b, f.key...)
		b = append(b, '=')
		b = append(b, f.value...)
	}
	return append(b, '\n')
}

// parse reads one line. Words without '=' are skipped: servers put prose in their msg field.
func parse(line []byte) (message, error) {
	var m message
	for word := range strings.FieldsSeq(string(line)) {
		key, value, ok := strings.Cut(word, "=")
		switch {
		case m.cmd == "" && (key != "cmd" || value == ""):
			return m, fmt.Errorf("%w: %.60q does not start with cmd=NAME", ErrProtocol, bytes.TrimSpace(line))
		case m.cmd == "":
			m.cmd = value
		case ok:
			m.fields = append(m.fields, field{key, value})
		}
	}
	if m.cmd == "" {
		return m, fmt.Errorf("%w: an empty line", ErrProtocol)
	}
	return m, nil
}

func (m message) get(key string) string {
	for _, f := range m.fields {
		if f.key == key {
			return f.value
		}
	}
	return ""
}

// decoder reads typed fields of a message, and keeps the first error.
type decoder struct {
	message
	err error
}

func (d *decoder) check(key string, err error) {
	if err != nil && d.err == nil {
		d.err = fmt.Errorf("%w: %.40s has a bad %s: %.40q", ErrProtocol, d.cmd, key, d.get(key))
	}
}

func (d *decoder) int(key string) int64 {
	n, err := strconv.ParseInt(d.get(key), 10, 64)
	d.check(key, err)
	return n
}

func (d *decoder) bytes(key string) []byte {
	b, err := encoding.DecodeString(d.get(key))
	d.check(key, err)
	return b
}

// ranks reads a list of up to size ranks, or returns nil if there is none.
func (d *decoder) ranks(key string, size int) (ranks []int) {
	for word := range strings.FieldsFuncSeq(d.get(key), func(r rune) bool { return r == ',' }) {
		rank, err := strconv.Atoi(word)
		if err != nil || rank < 0 || rank >= size || len(ranks) == size {
			d.check(key, strconv.ErrRange)
			return nil
		}
		ranks = append(ranks, rank)
	}
	return ranks
}

func (d *decoder) cause() string { return string(d.bytes("cause")) }
