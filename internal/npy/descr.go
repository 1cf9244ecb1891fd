package npy

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// letters has NumPy's letter for each kind of Go number. Farside runs only on little-endian machines.
var letters = map[reflect.Kind]byte{
	reflect.Bool: 'b',
	reflect.Int:  'i', reflect.Int8: 'i', reflect.Int16: 'i', reflect.Int32: 'i', reflect.Int64: 'i',
	reflect.Uint: 'u', reflect.Uint8: 'u', reflect.Uint16: 'u', reflect.Uint32: 'u', reflect.Uint64: 'u', reflect.Uintptr: 'u',
	reflect.Float32: 'f', reflect.Float64: 'f', reflect.Complex64: 'c', reflect.Complex128: 'c',
}

// asRecord makes a Go array the one field of a struct, since NumPy has arrays as fields but not as elements.
func asRecord(t reflect.Type) reflect.Type {
	if t.Kind() != reflect.Array {
		return t
	}
	return reflect.StructOf([]reflect.StructField{{Name: "F0", Type: t}})
}

// storedFields leaves out the fields that are only padding.
func storedFields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.Name == "_" || f.Type.Size() == 0 })
}

// unwrap returns the elements and the shape of an array of arrays. Any other type has no shape.
func unwrap(t reflect.Type) (element reflect.Type, shape []int) {
	for ; t.Kind() == reflect.Array; t = t.Elem() {
		shape = append(shape, t.Len())
	}
	return t, shape
}

// describe returns a number's or a struct's descr. A struct keeps its layout, with a nameless field for each gap.
func describe(t reflect.Type) string {
	switch {
	case t.Kind() != reflect.Struct && t.Size() == 1:
		return fmt.Sprintf("'|%c1'", letters[t.Kind()])
	case t.Kind() != reflect.Struct:
		return fmt.Sprintf("'<%c%d'", letters[t.Kind()], t.Size())
	}
	var fields []string
	var end uintptr
	padTo := func(offset uintptr) {
		if offset > end {
			fields = append(fields, fmt.Sprintf("('', '|V%d')", offset-end))
		}
	}
	for _, f := range storedFields(t) {
		padTo(f.Offset)
		element, shape := unwrap(f.Type)
		text := fmt.Sprintf("('%s', %s", f.Name, describe(element))
		if shape != nil {
			text += ", " + tuple(shape)
		}
		fields, end = append(fields, text+")"), f.Offset+f.Type.Size()
	}
	padTo(t.Size())
	return "[" + strings.Join(fields, ", ") + "]"
}

// A scalar is a descr such as '<f8'. Its size is 0 if it has any other form.
type scalar struct {
	order, letter byte
	size          int
}

func parseScalar(text []byte) scalar {
	if len(text) < 3 || len(text) > 11 || !bytes.ContainsAny(text[:1], "<>|=") {
		return scalar{}
	}
	size, _ := strconv.ParseUint(string(text[2:]), 10, 31)
	return scalar{text[0], text[1], int(size)}
}

// name says what a descr is, in NumPy's words.
func name(descr []byte) string {
	text := bytes.Trim(descr, `'"`)
	s := parseScalar(text)
	if kind := map[byte]string{'i': "int", 'u': "uint", 'f': "float", 'c': "complex"}[s.letter]; kind != "" && s.size > 0 {
		return fmt.Sprintf("%s%d (%s)", kind, 8*s.size, descr)
	}
	kind := "records"
	if len(text) > 1 && descr[0] != '[' {
		kind = map[byte]string{'b': "bool", 'O': "Python objects", 'U': "text", 'S': "byte strings", 'M': "dates", 'm': "durations"}[text[1]]
	}
	if kind == "" {
		kind = "elements"
	}
	return fmt.Sprintf("%s (%s)", kind, strings.ToValidUTF8(fmt.Sprintf("%.300s", descr), "?"))
}
