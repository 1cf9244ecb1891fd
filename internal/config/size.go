package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

var (
	errSizeSyntax = errors.New("want a number with an optional K, M, G or T")
	errSizeRange  = errors.New("more than 2^63-1 bytes")
)

// ParseSize reads a number of bytes by the rules of OpenSHMEM's SHMEM_SYMMETRIC_SIZE: a number that
// is not negative, then an optional K, M, G or T in either case, for a power of 1024. What follows
// that letter is ignored, and a fraction of a byte is rounded up.
func ParseSize(s string) (int64, error) {
	trimmed := strings.TrimSpace(s)
	suffix := strings.TrimLeft(trimmed, "0123456789.eE+-")
	n, err := scale(trimmed[:len(trimmed)-len(suffix)], strings.ToLower(strings.TrimSpace(suffix)))
	if err != nil {
		return 0, fmt.Errorf("size %.80q: %w", s, err)
	}
	return n, nil
}

func scale(number, suffix string) (int64, error) {
	shift := 0
	if suffix != "" && suffix != "b" {
		if shift = 10 * (1 + strings.IndexByte("kmgt", suffix[0])); shift == 0 {
			return 0, errSizeSyntax
		}
	}
	if n, err := strconv.ParseInt(number, 10, 64); err == nil && n >= 0 && n <= math.MaxInt64>>shift {
		return n << shift, nil // exact, where a float64 would round
	}
	f, err := strconv.ParseFloat(number, 64)
	if errors.Is(err, strconv.ErrSyntax) || math.Signbit(f) {
		return 0, errSizeSyntax
	}
	if f = math.Ceil(math.Ldexp(f, shift)); f >= 1<<63 {
		return 0, errSizeRange
	}
	return int64(f), nil
}

// FormatSize writes n bytes for people, to one decimal place: "100 B", "256 KiB", "3.1 MiB".
func FormatSize(n int64) string {
	units := [...]string{" B", " KiB", " MiB", " GiB", " TiB"}
	f, unit := float64(n), 0
	for math.Abs(f) >= 1023.95 && unit < len(units)-1 {
		f /= 1024
		unit++
	}
	return strings.TrimSuffix(strconv.FormatFloat(f, 'f', 1, 64), ".0") + units[unit]
}
