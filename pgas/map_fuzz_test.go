package pgas

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/codec"
)

func FuzzMapManifest(f *testing.F) {
	seed, err := os.ReadFile("testdata/map-format-1/" + manifestName)
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		if s, err := parseManifest(text, "string", "struct{count int32; sizes []float64}"); err == nil {
			require.NotContains(t, s.Directory, "/")
		}
	})
}

// FuzzMapBlock gives each block its checksum, so that the fuzzer reaches what lies behind that.
func FuzzMapBlock(f *testing.F) {
	var m Map[string, []int16]
	m.keys, _ = codec.For[string]()
	m.values, _ = codec.For[[]int16]()
	f.Add([]byte("\x01\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x01k\x02\x07\x00"))
	f.Fuzz(func(t *testing.T, block []byte) {
		file := append(binary.LittleEndian.AppendUint32(nil, crc32.Checksum(block, castagnoli)), block...)
		r := blockReader{in: bytes.NewReader(file), left: int64(len(file))}
		var b batch[string, []int16]
		if m.readBlock(&r, &b) == nil {
			require.LessOrEqual(t, 2*len(b.keys), len(block))
		}
		require.LessOrEqual(t, cap(r.buffer), len(file))
	})
}
