package npy

import (
	"reflect"
	"slices"
	"strings"
)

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
