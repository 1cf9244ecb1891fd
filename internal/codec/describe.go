package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Describe returns T's name, and its structure if that says more. PEs compare it.
func Describe[T any]() string {
	name, structure := reflect.TypeFor[T]().String(), Structure[T]()
	if name == structure {
		return name
	}
	return name + " (" + structure + ")"
}

// Structure spells T out without the names of types, except those that encode themselves.
// Types of one structure have one encoding. Saved files hold it, so it does not change.
func Structure[T any]() string {
	t := reflect.TypeFor[T]()
	return structure(t, nil, layoutOf(t, map[reflect.Type]bool{}) == nil)
}

func structure(t reflect.Type, inside []reflect.Type, gob bool) string {
	if i := slices.Index(inside, t); i >= 0 {
		return fmt.Sprint("^", len(inside)-i) // the type that many levels up
	}
	if gob && encodesItself(t) {
		return t.String()
	}
	inner := func(part reflect.Type) string { return structure(part, append(inside, t), gob) }
	switch t.Kind() {
	case reflect.Pointer:
		return "*" + inner(t.Elem())
	case reflect.Slice:
		return "[]" + inner(t.Elem())
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), inner(t.Elem()))
	case reflect.Map:
		return fmt.Sprintf("map[%s]%s", inner(t.Key()), inner(t.Elem()))
	case reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			fields = append(fields, field.Name+" "+inner(field.Type))
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	}
	return t.Kind().String()
}
