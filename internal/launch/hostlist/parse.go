package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
		if err := l.addLine(item, 1); err != nil {
			return l, fmt.Errorf("in the list of hosts: %w", err)
		}
	}
	if len(l.Hosts) == 0 {
		return l, errors.New("the list of hosts is empty")
	}
	return l, nil
}

// Select returns the hosts that list names, all of which must be in l. One that has no count there keeps its slots.
func (l *List) Select(list string) (List, error) {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		name, _, counted := splitCount(strings.TrimSpace(item))
		i, known := l.index[name]
		if !known && name != "" {
			return List{}, fmt.Errorf("host %.80q is not in the host file", name)
		}
		if known && !counted {
			item += fmt.Sprint(" slots=", l.Hosts[i].Slots)
		}
		items = append(items, item)
	}
	return Parse(strings.Join(items, ","))
}

// ErrEmpty completes the error for a file that has nothing but comments.
var ErrEmpty = errors.New("names no host")

// ReadFile reads a host file in the spelling of Open MPI, MPICH or a scheduler. A line with no count has defaultSlots.
func ReadFile(path string, defaultSlots int) (List, error) {
	f, err := os.Open(path)
	if err != nil {
		return List{}, err
	}
	defer f.Close()
	return read(f, path, defaultSlots)
}

func read(r io.Reader, name string, defaultSlots int) (List, error) {
	var l List
	lines, err := Lines(r, name)
	if err != nil {
		return l, err
	}
	number := 0
	for line := range lines {
		number++
		line, _, _ = strings.Cut(line, "#")
		line, _, _ = strings.Cut(line, "//")
		if err := l.addLine(line, defaultSlots); err != nil {
			return l, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if len(l.Hosts) == 0 {
		return l, fmt.Errorf("%s %w", name, ErrEmpty)
	}
	return l, nil
}

// Lines reads a file that a user has saved: UTF-8, or UTF-16 with a byte-order mark as PowerShell's > writes it,
// and with any line endings. name is for errors.
func Lines(r io.Reader, name string) (iter.Seq[string], error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, maxFile>>20)
	}
	// Files that were joined have marks in the middle.
	return strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))), nil
}

// addLine adds "HOST[:SLOTS] [KEY=VALUE]...", or Grid Engine's "HOST SLOTS QUEUE [BINDING]", or nothing if the line is blank.
func (l *List) addLine(line string, defaultSlots int) error {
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
	if n := len(options); !counted && (n == 2 || n == 3) && isQueue(options[1]) {
		options, count, counted = nil, options[0], true
	}
	if counted {
		options = append([]string{"slots=" + count}, options...)
	}
	for _, option := range options {
		if err := h.set(option); err != nil {
			return err
		}
	}
	if h.Slots == 0 {
		h.Slots = cmp.Or(h.MaxSlots, defaultSlots)
	}
	return l.Add(h)
}

// isQueue reports what Grid Engine calls a queue on one host, such as all.q@node1.
func isQueue(word string) bool {
	return !strings.Contains(word, "=") && (strings.Contains(word, "@") || strings.HasSuffix(word, ".q") || word == "UNDEFINED")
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
