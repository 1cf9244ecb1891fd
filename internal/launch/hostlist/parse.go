package hostlist

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf16"
)

// The limits of a host file, in bytes. Comments do not count towards a line's.
const (
	maxFile = 64 << 20
	maxLine = 4 << 10
)

// Parse reads "a:4,b,[::1]:2".
func Parse(list string) (List, error) {
	var l List
	for item := range strings.SplitSeq(list, ",") {
		if err := l.addLine(item); err != nil {
			return l, fmt.Errorf("in the list of hosts: %w", err)
		}
	}
	if len(l.Hosts) == 0 {
		return l, errors.New("the list of hosts is empty")
	}
	return l, nil
}

// Read reads a host file in Open MPI's or MPICH's spelling. name is for errors.
func Read(r io.Reader, name string) (List, error) {
	var l List
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return l, err
	}
	if len(data) > maxFile {
		return l, fmt.Errorf("%s: a host file may have up to %d MiB", name, maxFile>>20)
	}
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(decode(data))) {
		number++
		line, _, _ = strings.Cut(line, "#")
		line, _, _ = strings.Cut(line, "//")
		if err := l.addLine(line); err != nil {
			return l, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if len(l.Hosts) == 0 {
		return l, fmt.Errorf("%s names no host", name)
	}
	return l, nil
}

// decode allows for UTF-16 with a byte-order mark, which is what PowerShell's > writes.
func decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return string(data)
	}
	units := make([]uint16, len(data)/2)
	_, _ = binary.Decode(data, order, units) // the length fits
	return string(utf16.Decode(units))
}

// addLine adds "HOST[:SLOTS] [KEY=VALUE]...", or nothing if the line is blank.
func (l *List) addLine(line string) error {
	if len(line) > maxLine {
		return fmt.Errorf("the entry of one host is over %d bytes long", maxLine)
	}
	words := splitWords(line)
	if len(words) == 0 {
		return nil
	}
	name, count, counted := splitCount(words[0])
	h := Host{Name: name}
	if err := checkName(name); err != nil {
		return err
	}
	options := words[1:]
	if counted {
		options = append([]string{"slots=" + count}, options...)
	}
	for _, option := range options {
		if err := h.set(option); err != nil {
			return err
		}
	}
	if h.Slots == 0 {
		h.Slots = max(h.MaxSlots, 1)
	}
	return l.Add(h)
}

// splitWords splits at white space, except around '=' and a ':' that is not part of an address.
func splitWords(line string) []string {
	var words []string
	glue := false
	for word := range strings.FieldsSeq(line) {
		if n := len(words); n > 0 && (glue || word[0] == '=' || word[0] == ':') {
			words[n-1] += word
		} else {
			words = append(words, word)
		}
		glue = strings.HasSuffix(word, "=") || strings.HasSuffix(word, ":") && !strings.HasSuffix(word, "::")
	}
	return words
}

// splitCount splits "HOST:SLOTS". An IPv6 address needs brackets to take a count.
func splitCount(word string) (name, count string, counted bool) {
	user, host := "", word
	if i := strings.IndexByte(word, '@'); i >= 0 {
		user, host = word[:i+1], word[i+1:]
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return word, "", false
	}
	if address, rest, ok := strings.Cut(host, "]"); ok && host[0] == '[' && (rest == "" || rest[0] == ':') {
		return user + address[1:], strings.TrimPrefix(rest, ":"), rest != ""
	}
	return strings.Cut(word, ":")
}

func (h *Host) set(option string) error {
	key, value, ok := strings.Cut(option, "=")
	if !ok {
		return fmt.Errorf("unexpected %.40q after host %s: write one host to a line, as %[2]s:4 or %[2]s slots=4", option, h.Name)
	}
	switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		return h.setCount(&h.Slots, "slots", value)
	case "max_slots", "slots_max", "max_cpu", "max_count":
		return h.setCount(&h.MaxSlots, "max_slots", value)
	case "user", "username", "user_name":
		h.Name = value + "@" + h.Name
	case "ifhn", "binding": // MPICH's: we find the interface ourselves, and --bind-to binds
	default:
		return fmt.Errorf("host %s has the unknown option %.40q: want slots, max_slots or user", h.Name, key)
	}
	return nil
}

func (h *Host) setCount(field *int, what, value string) error {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > MaxSlots {
		return fmt.Errorf("host %s has %.40q %s: want a number from 1 to %d", h.Name, value, what, MaxSlots)
	}
	if *field != 0 && *field != n {
		return fmt.Errorf("host %s has both %d and %d %s", h.Name, *field, n, what)
	}
	*field = n
	return nil
}
