package npy

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
)

type particle struct {
	Alive    bool
	Position [2]float32
	Spin     struct{ HalfTurns int16 }
}

func file(version byte, header string, data ...byte) []byte {
	start := binary.LittleEndian.AppendUint32(append([]byte(magic), version, 0), uint32(len(header)))
	return append(append(start[:preamble(version)], header...), data...)
}

func withType(descr, shape string, data ...byte) []byte {
	return file(2, "{'descr': "+descr+", 'fortran_order': False, 'shape': "+shape+"}\n", data...)
}

func load[T any](contents []byte) ([]T, *Header, error) {
	h, err := Read(bytes.NewReader(contents), int64(len(contents)), reflect.TypeFor[T]())
	if err != nil {
		return nil, nil, err
	}
	n := 1
	for _, length := range h.Shape {
		n *= length
	}
	values := make([]T, n)
	h.Element.Convert(apply.Bytes(values), contents[h.Start:][:n*h.Element.Size])
	return values, h, nil
}

var packedParticle = withType(`[('spin', [('half_turns', '>i2')]), (('a title', 'alive'), '|b1'), ('', '|V1'), ('position', '>f4', (2,))]`, "()",
	1, 2, 7, 9, 0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0)

func TestHeadersThatOtherWritersMake(t *testing.T) {
	for _, contents := range [][]byte{
		file(1, "{'descr': '<u2', 'fortran_order': False, 'shape': (1L, 2L), }   \n", 1, 0, 2, 0),
		file(3, `{"shape":(1,2),"fortran_order":False,"descr":u'>u2'}`, 0, 1, 0, 2),
		append(withType("'=u2'", "(1, 2,)", 1, 0, 2, 0), withType("'<f8'", "(0,)")...),
	} {
		values, h, err := load[uint16](contents)
		require.NoError(t, err)
		require.Equal(t, []int{1, 2}, h.Shape)
		require.Equal(t, []uint16{1, 2}, values)
	}
	particles, _, err := load[particle](packedParticle)
	require.NoError(t, err)
	require.Equal(t, []particle{{true, [2]float32{1, -2}, struct{ HalfTurns int16 }{258}}}, particles)
}

func TestRefusals(t *testing.T) {
	for want, contents := range map[string][]byte{
		"zip archive":               []byte("PK\x03\x04 and so on"),
		"version 4.0":               file(4, "{}"),
		"lacks descr":               file(1, "{}"),
		"unknown or repeated":       withType("'<f8'", "(), 'shape': ()"),
		"in place of a number":      withType("'<f8'", "(-1,)"),
		"a number below 2^63":       withType("'<f8'", "(99999999999999999999,)"),
		"too large for any file":    withType("'<f8'", "(0, 4294967296, 4294967296)"),
		"more than 64 dimensions":   withType("'<f8'", "("+strings.Repeat("1,", 65)+")"),
		"more than 128 deep":        withType(strings.Repeat("[", 1000), "()"),
		"holds float16 ('<f2')":     withType("'<f2'", "()"),
		"holds Python objects":      withType("'|O'", "()"),
		"holds dates ('<M8[ns]')":   withType("'<M8[ns]'", "()"),
		"holds records ([('spin', ": packedParticle,
	} {
		_, _, err := load[float64](contents)
		require.ErrorContains(t, err, want)
	}
	for want, descr := range map[string]string{
		`has no field for "mass"`:           "[('mass', '<f4')]",
		"lacks the field Position":          "[('alive', '|b1')]",
		"field Position has the shape (2,)": "[('position', '<f4', (3,))]",
		"float32 is '<f4'":                  "[('position', '<f8', (2,))]",
	} {
		_, _, err := load[particle](withType(descr, "()"))
		require.ErrorContains(t, err, want)
	}
	for n := range packedParticle {
		_, _, err := load[particle](packedParticle[:n])
		require.ErrorContains(t, err, "cut short")
	}
}

func TestAHeaderAllocatesNoMoreThanItsFile(t *testing.T) {
	for _, contents := range [][]byte{
		withType("["+strings.Repeat("(1,),", 1<<17)+"]", "()"),
		withType("["+strings.Repeat("('', '|V1'),", 1<<16)+"]", "()"),
		withType("'"+strings.Repeat("\xff", 1<<19)+"'", "()"),
		[]byte(magic + "\x02\x00\xff\xff\xff\x00{"),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := load[particle](contents)
		runtime.ReadMemStats(&after)
		require.Error(t, err)
		require.Less(t, int(after.TotalAlloc-before.TotalAlloc), len(contents)+64<<10)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(packedParticle)
	f.Add(withType("'>c8'", "(1, 1)", 1, 2, 3, 4, 5, 6, 7, 8))
	f.Fuzz(func(t *testing.T, contents []byte) {
		roundTrip[particle](t, contents)
		roundTrip[complex64](t, contents)
	})
}

// roundTrip requires that whatever loads is saved and loaded again unchanged.
func roundTrip[T any](t *testing.T, contents []byte) {
	values, h, err := load[T](contents)
	if err != nil {
		return
	}
	header, err := Encode(reflect.TypeFor[T](), h.Shape)
	require.NoError(t, err)
	require.Zero(t, len(header)%alignment)
	again, saved, err := load[T](append(header, apply.Bytes(values)...))
	require.NoError(t, err)
	require.Equal(t, h.Shape, saved.Shape)
	require.True(t, bytes.Equal(apply.Bytes(values), apply.Bytes(again)))
}
