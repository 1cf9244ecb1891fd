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

// An Element says how an element in a file becomes a Go value.
type Element struct {
	Size   int // in the file
	goSize int
	swap   int // the width of the words whose bytes are in the other order, or 0
	isBool bool
	fields []field // of a struct
}

type field struct {
	Element
	from, to, count int
}

// match returns how a descr, which is a well-formed value, becomes a t. Its error says where they differ.
func match(descr []byte, latin1 bool, t reflect.Type) (Element, error) {
	m := matcher{scanner{rest: descr}, latin1}
	e := m.element(t)
	return e, m.err
}

type matcher struct {
	scanner
	latin1 bool // or else UTF-8
}

func (m *matcher) element(t reflect.Type) Element {
	if t.Kind() == reflect.Struct && m.peek() == '[' {
		return m.record(t)
	}
	var s scalar
	if m.peek() != '[' {
		s = parseScalar(m.quoted())
	}
	e := Element{Size: s.size, goSize: s.size, isBool: s.letter == 'b'}
	if letter, ok := letters[t.Kind()]; !ok || s.letter != letter || s.size != int(t.Size()) {
		m.fail("%v is %.300s", t, describe(t))
	}
	if s.order == '>' {
		if e.swap = s.size; s.letter == 'c' {
			e.swap /= 2
		}
	}
	return e
}

// record pairs fields by name, in any order and at any offsets.
func (m *matcher) record(t reflect.Type) Element {
	e, missing := Element{goSize: int(t.Size())}, storedFields(t)
	for range m.items('[', ']') {
		m.expect('(')
		label := m.fieldName()
		if m.expect(','); len(label) == 0 {
			gap := parseScalar(m.quoted())
			if e.Size += gap.size; gap.letter != 'V' {
				m.fail("a field has no name")
			}
		} else if i := m.find(missing, label); i >= 0 {
			f := m.field(missing[i])
			f.from, e.Size = e.Size, e.Size+f.count*f.Size
			e.fields, missing = append(e.fields, f), slices.Delete(missing, i, i+1)
		} else {
			m.fail("%v has no field for %q", t, excerpt(label))
		}
		m.take(",")
		m.expect(')')
	}
	if len(missing) > 0 {
		m.fail("the file lacks the field %s", missing[0].Name)
	}
	if e.Size == 0 {
		m.fail("its records are empty")
	}
	return e
}

// fieldName reads a name, or a title and a name.
func (m *matcher) fieldName() []byte {
	if !m.take("(") {
		return m.quoted()
	}
	m.value(0)
	m.expect(',')
	defer m.expect(')')
	return m.quoted()
}

// find prefers the very name, and then one that differs only in case and underscores, as Python's and Go's do.
func (m *matcher) find(fields []reflect.StructField, label []byte) int {
	const longestName = 1 << 10
	text := string(label[:min(len(label), longestName)])
	if m.latin1 {
		runes := make([]rune, len(text))
		for i := range runes {
			runes[i] = rune(text[i])
		}
		text = string(runes)
	}
	if i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return f.Name == text }); i >= 0 {
		return i
	}
	text = strings.ReplaceAll(text, "_", "")
	return slices.IndexFunc(fields, func(f reflect.StructField) bool { return strings.EqualFold(strings.ReplaceAll(f.Name, "_", ""), text) })
}

func (m *matcher) field(f reflect.StructField) field {
	element, want := unwrap(f.Type)
	matched := field{Element: m.element(element), to: int(f.Offset), count: int(f.Type.Size() / element.Size())}
	var shape []int
	if m.take(",") && m.peek() == '(' {
		shape = m.shape()
	}
	if !slices.Equal(shape, want) {
		m.fail("the field %s has the shape %s", f.Name, tuple(want))
	}
	return matched
}
