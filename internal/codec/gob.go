package codec

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"

	"github.com/farside/farside/internal/apply"
)

// A box lets gob carry a nil pointer, which it refuses at the top or as an element.
type box[T any] struct{ V T }

func appendGob[T any](b []byte, values []T) ([]byte, error) {
	boxes := make([]box[T], len(values))
	for i, v := range values {
		boxes[i].V = v
	}
	out := bytes.NewBuffer(b)
	err := gob.NewEncoder(out).Encode(boxes)
	return out.Bytes(), err
}

func decodeGob[T any](dst []T, b []byte) (rest []byte, err error) {
	var boxes []box[T]
	in := bytes.NewReader(b) // an io.ByteReader, so gob does not read ahead
	if err := gob.NewDecoder(in).Decode(&boxes); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if len(boxes) != len(dst) {
		return nil, ErrDamaged
	}
	for i := range boxes {
		dst[i] = boxes[i].V
	}
	return b[len(b)-in.Len():], nil
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[gob.GobEncoder]()) && p.Implements(reflect.TypeFor[gob.GobDecoder]()) ||
		p.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) && p.Implements(reflect.TypeFor[encoding.BinaryUnmarshaler]())
}

// checkGob refuses the types that gob would change in silence, or refuse at every call. An error calls t path.
func checkGob(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if seen[t] || encodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.UnsafePointer:
		return cannotTravel("%s is of kind %v, which cannot travel to another PE", path, t.Kind())
	case reflect.Pointer:
		return checkGob(t.Elem(), path, seen)
	case reflect.Array, reflect.Slice:
		return checkGob(t.Elem(), path+"[0]", seen)
	case reflect.Map:
		if err := checkGob(t.Key(), "a key of "+path, seen); err != nil {
			return err
		}
		return checkGob(t.Elem(), path+"[key]", seen)
	case reflect.Struct:
		var hidden error // comes second, since exporting that field may not be enough
		for field := range t.Fields() {
			if err := checkGob(field.Type, path+"."+field.Name, seen); err != nil {
				return err
			}
			if err := checkZero(field.Type, path+"."+field.Name); err != nil && hidden == nil {
				hidden = err
			}
			if !field.IsExported() && hidden == nil {
				hidden = cannotTravel("%s.%s must be exported, because a type with pointers or maps travels by encoding/gob", path, field.Name)
			}
		}
		return hidden
	}
	return nil
}

// checkZero refuses a field, of a struct or a box, that would arrive as nil when it points to a zero.
// gob follows a field's pointers, and leaves it out if it finds a zero of any kind but a struct or an array.
func checkZero(t reflect.Type, path string) error {
	if t.Kind() != reflect.Pointer {
		return nil
	}
	if to := t.Elem(); to.Kind() == reflect.Struct || to.Kind() == reflect.Array || encodesItself(to) {
		return nil
	}
	return cannotTravel("%s is a %v, which encoding/gob turns into nil when it points to a zero: use the value, or point to a struct", path, t)
}

// A refusal says why a type cannot travel. It matches [apply.ErrPointers].
type refusal string

func cannotTravel(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return apply.ErrPointers }
