package config

import (
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A format reads the values of one kind of setting.
type format[T any] struct {
	accepts string // completes "want ..." in errors, and appears in the manual
	parse   func(string) (T, bool)
}

var (
	text             = format[string]{"text", func(s string) (string, bool) { return s, true }}
	boolean          = format[bool]{"true or false", parseBool}
	transportList    = format[[]string]{"auto, or a comma list of shm, tcp, verbs and ofi", parseTransports}
	portRange        = format[PortRange]{"any, a port, or a range such as 5000-5100", parsePorts}
	networkInterface = format[string]{"a name such as eth0, or a network such as 10.0.0.0/8", parseInterface}
	partitionKey     = format[uint16]{"auto, or a key such as 0x8001", parsePartitionKey}
)

// parsePartitionKey drops the bit for membership, which is the port's to have or not. auto is 0, which is no partition's.
func parsePartitionKey(s string) (uint16, bool) {
	key, err := strconv.ParseUint(s, 0, 16)
	return uint16(key & 0x7fff), s == "auto" || err == nil && key&0x7fff != 0
}

func integer(low, high int) format[int] {
	accepts := "an integer"
	if high < math.MaxInt {
		accepts += " from " + strconv.Itoa(low) + " to " + strconv.Itoa(high)
	}
	return format[int]{accepts, func(s string) (int, bool) {
		n, err := strconv.Atoi(s)
		return n, err == nil && low <= n && n <= high
	}}
}

func size(low, high int64) format[int64] {
	accepts := "a size such as 64M"
	if high < math.MaxInt64 {
		accepts = "a size from " + FormatSize(low) + " to " + FormatSize(high)
	}
	return format[int64]{accepts, func(s string) (int64, bool) {
		n, err := ParseSize(s)
		return n, err == nil && low <= n && n <= high
	}}
}

func duration(least time.Duration) format[time.Duration] {
	accepts := "a duration such as 250ms or 2s"
	if least > 0 {
		accepts += ", at least " + least.String()
	}
	return format[time.Duration]{accepts, func(s string) (time.Duration, bool) {
		d, err := time.ParseDuration(s)
		return d, err == nil && d >= least
	}}
}

// oneOf reads a word as its position in words.
func oneOf[T ~uint8](words []string) format[T] {
	last := len(words) - 1
	return format[T]{strings.Join(words[:last], ", ") + " or " + words[last], func(s string) (T, bool) {
		i := slices.Index(words, strings.ToLower(s))
		return T(i), i >= 0
	}}
}

func parseBool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// parseTransports keeps the order and drops repeats. Auto gives nil.
func parseTransports(s string) (names []string, ok bool) {
	if s = strings.ToLower(s); s == "auto" {
		return nil, true
	}
	for name := range strings.SplitSeq(s, ",") {
		name = strings.TrimSpace(name)
		if name != "shm" && name != "tcp" && name != "verbs" && name != "ofi" {
			return nil, false
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, true
}

func parsePorts(s string) (PortRange, bool) {
	if strings.EqualFold(s, "any") {
		return PortRange{}, true
	}
	first, last, isRange := strings.Cut(s, "-")
	if !isRange {
		last = first
	}
	low, errLow := strconv.ParseUint(first, 10, 16)
	high, errHigh := strconv.ParseUint(last, 10, 16)
	return PortRange{int(low), int(high)}, errLow == nil && errHigh == nil && 0 < low && low <= high
}

// parseInterface checks only the spelling: which interfaces exist differs from host to host.
func parseInterface(s string) (string, bool) {
	if strings.Contains(s, "/") {
		_, err := netip.ParsePrefix(s)
		return s, err == nil
	}
	return s, !strings.ContainsAny(s, " \t\n")
}
