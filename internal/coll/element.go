package coll

import (
	"reflect"
	"sync"

	"github.com/farside/farside/internal/apply"
)

// An Element is the kind of number in a collective's data, which the members compare.
// It is an [apply.Type], or one of the constants.
type Element uint8

// The elements that are no [apply.Type].
const (
	Untyped    Element = 0 // agrees with every other
	Mixed      Element = 1<<elementBits - 1
	LongDouble         = Mixed - 1 // C's
)

func (e Element) String() string {
	switch e {
	case Untyped:
		return "bytes"
	case Mixed:
		return "structs of several kinds"
	case LongDouble:
		return "long double"
	}
	return apply.Type(e).String()
}

// withoutSign is what counts where elements are only copied.
func (e Element) withoutSign() Element {
	if t := apply.Type(e); t >= apply.Uint8 && t <= apply.Uint64 {
		return Element(t - apply.Uint8 + apply.Int8)
	}
	return e
}

// ElementOf returns the element of T, or the error of [apply.PointerFree]. Names do not count, and an
// array or struct of one kind of number has that kind. Bytes are Untyped, as they may stand for anything.
func ElementOf[T any]() (Element, error) {
	switch t := apply.TypeOf[T](); t {
	case 0:
		return compositeElement[T]()
	case apply.Uint8:
		return Untyped, nil
	default:
		return Element(t), nil
	}
}

var composites sync.Map // pointer-free reflect.Type to Element

func compositeElement[T any]() (Element, error) {
	t := reflect.TypeFor[T]()
	if known, ok := composites.Load(t); ok {
		return known.(Element), nil
	}
	if err := apply.PointerFree[T](); err != nil {
		return Untyped, err
	}
	e := commonElement(t)
	composites.Store(t, e)
	return e, nil
}

func commonElement(t reflect.Type) Element {
	switch {
	case t.Size() == 0 || t.Kind() == reflect.Uint8:
		return Untyped
	case t.Kind() == reflect.Array:
		return commonElement(t.Elem())
	case t.Kind() != reflect.Struct:
		return Element(apply.TypeOfKind(t.Kind()))
	}
	common := Untyped
	for field := range t.Fields() {
		switch e := commonElement(field.Type); {
		case common == Untyped:
			common = e
		case e != Untyped && e.withoutSign() != common.withoutSign():
			return Mixed
		}
	}
	return common
}
