package datatype

import (
	"reflect"
	"sync"

	"github.com/farside/farside/internal/apply"
)

// Of returns the datatype of one T, always the same one. Its extent is T's
// size, and its data leaves out padding and fields named _. Of fails if T holds
// pointers. A struct is never taken for a pair: see [PairOf].
func Of[T any]() (*Type, error) {
	if t := Predefined(apply.TypeOf[T]()); t != nil {
		return t, nil
	}
	goType := reflect.TypeFor[T]()
	if t, ok := goTypes.Load(goType); ok {
		return t.(*Type), nil
	}
	if err := apply.PointerFree[T](); err != nil {
		return nil, err
	}
	t, err := describe(goType)
	if err != nil {
		return nil, err
	}
	first, _ := goTypes.LoadOrStore(goType, t)
	return first.(*Type), nil
}

var goTypes sync.Map // reflect.Type to *Type

// describe builds the datatype of a pointer-free Go type.
func describe(goType reflect.Type) (*Type, error) {
	if t := Predefined(apply.TypeOfKind(goType.Kind())); t != nil {
		return t, nil
	}
	b := newBuilder()
	switch {
	case goType.Size() == 0:
	case goType.Kind() == reflect.Array:
		elem, err := describe(goType.Elem())
		if err != nil {
			return nil, err
		}
		b.addBlock(elem, 0, goType.Len())
	default:
		for field := range goType.Fields() {
			if field.Name == "_" {
				continue
			}
			t, err := describe(field.Type)
			if err != nil {
				return nil, err
			}
			b.addBlock(t, int64(field.Offset), 1)
		}
	}
	b.resize(0, int64(goType.Size()))
	return b.finish(goType.String())
}

// PairOf returns the predefined pair that has T's layout, for MaxLoc and MinLoc,
// or nil unless T is a struct of just such a value and index.
func PairOf[T any]() *Type {
	goType := reflect.TypeFor[T]()
	if goType.Kind() != reflect.Struct || goType.NumField() != 2 {
		return nil
	}
	value, index := apply.TypeOfKind(goType.Field(0).Type.Kind()), apply.TypeOfKind(goType.Field(1).Type.Kind())
	for _, p := range pairs {
		if p.value == value && p.index == index {
			return Predefined(p.pair)
		}
	}
	return nil
}
