package config

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"20m": 20971520, "3.1M": 3250586, ".5m": 524288, "1GB": 1 << 30, "20kk": 20480, "0": 0, "2T": 2 << 40,
		"1e3": 1000, "0.1": 1, " 1.5 GiB ": 3 << 29, "100 B": 100, "9223372036854775807": math.MaxInt64,
	} {
		got, err := ParseSize(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "m", ".", "-1", "-0.5k", "1x", "1..2", "1e", "inf", "NaN", "0x10", "1_000", "1 2", "1P"} {
		_, err := ParseSize(text)
		assert.ErrorIs(t, err, errSizeSyntax, text)
	}
	for _, text := range []string{"9223372036854775808", "8388608T", "1e999"} {
		_, err := ParseSize(text)
		assert.ErrorIs(t, err, errSizeRange, text)
	}
}

func TestFormatSize(t *testing.T) {
	for n, want := range map[int64]string{0: "0 B", 1023: "1023 B", 1024: "1 KiB", 1<<20 - 1: "1 MiB", 3250586: "3.1 MiB", 1 << 52: "4096 TiB"} {
		assert.Equal(t, want, FormatSize(n))
	}
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"3.1M", "20kk", "1e3", "-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := ParseSize(text)
		require.GreaterOrEqual(t, n, int64(0))
		if err == nil && n > 0 && n < 1<<62 {
			again, err := ParseSize(FormatSize(n))
			require.NoError(t, err)
			require.InEpsilon(t, n, again, 0.051)
		}
	})
}
