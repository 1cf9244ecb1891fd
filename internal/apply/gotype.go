package apply

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// ErrPointers reports an element type that holds pointers, which mean nothing
// in another process and which the collector must see being written.
var ErrPointers = errors.New("element types must not hold pointers")

var kindTypes = [32]Type{
	reflect.Bool: Bool,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64, reflect.Int: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
	reflect.Uint: Uint64, reflect.Uintptr: Uint64,
	reflect.Float32: Float32, reflect.Float64: Float64,
	reflect.Complex64: Complex64, reflect.Complex128: Complex128,
}

// TypeOf returns the element type of T's underlying kind, or 0 if it has none.
func TypeOf[T any]() Type {
	switch any((*T)(nil)).(type) { // the commonest are spared reflection
	case *int64:
		return Int64
	case *float64:
		return Float64
	case *byte:
		return Uint8
	}
	return TypeOfKind(reflect.TypeFor[T]().Kind())
}

// TypeOfKind returns the element type of a kind of Go type, or 0 if it has none.
func TypeOfKind(k reflect.Kind) Type { return kindTypes[k%reflect.Kind(len(kindTypes))] }

// PointerFree returns nil if T holds no pointers, and otherwise an error that
// names the first and wraps [ErrPointers]. It allocates only when it first sees T.
func PointerFree[T any]() error { return pointerFree(reflect.TypeFor[T]()) }

var findings sync.Map // reflect.Type to error

func pointerFree(t reflect.Type) error {
	if TypeOfKind(t.Kind()) != 0 {
		return nil
	}
	finding, known := findings.Load(t)
	if !known {
		finding, _ = findings.LoadOrStore(t, findPointer(t, t.String()))
	}
	err, _ := finding.(error)
	return err
}

// findPointer searches t, which an error calls path.
func findPointer(t reflect.Type, path string) error {
	switch {
	case TypeOfKind(t.Kind()) != 0 || t.Size() == 0:
		return nil
	case t.Kind() == reflect.Array:
		return findPointer(t.Elem(), path+"[0]")
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			field := t.Field(i)
			if err := findPointer(field.Type, path+"."+field.Name); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("%w: %s is of kind %v", ErrPointers, path, t.Kind())
}
