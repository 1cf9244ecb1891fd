package osc

import (
	"math"
	"reflect"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/osc/internal/datatype"
)

// An element is what operations need to know of a Go type.
type element struct {
	plain *datatype.Type
	pair  *datatype.Type // if it is also a value and an index
	// implied is plain if that is predefined, and so the same for every operation. Otherwise it is nil.
	implied *datatype.Type
	// scalar is its type if it is a single number or bool, and otherwise 0.
	scalar apply.Type
	err    error // why it cannot be sent
}

var (
	scalars = func() (table [apply.Bool + 1]element) {
		for t := apply.Int8; t <= apply.Bool; t++ {
			table[t] = element{plain: datatype.Predefined(t), implied: datatype.Predefined(t), scalar: t}
		}
		return table
	}()
	composites sync.Map // reflect.Type to *element
)

// commonElement is elementOf for the commonest types, and is inlined. For others it returns nil.
func commonElement[T any]() *element {
	switch any((*T)(nil)).(type) {
	case *int64:
		return &scalars[apply.Int64]
	case *float64:
		return &scalars[apply.Float64]
	case *uint64:
		return &scalars[apply.Uint64]
	}
	return nil
}

func elementOf[T any]() *element {
	if t := apply.TypeOf[T](); t != 0 {
		return &scalars[t]
	}
	known, ok := composites.Load(reflect.TypeFor[T]())
	if !ok {
		e := &element{pair: datatype.PairOf[T]()}
		e.plain, e.err = datatype.Of[T]()
		known, _ = composites.LoadOrStore(reflect.TypeFor[T](), e)
	}
	return known.(*element)
}

// typeFor returns the type as an accumulate sees it. A struct of two numbers is a pair where nothing
// else would do. other is the basic type at the other end, or 0.
func (e *element) typeFor(op Op, other apply.Type) *datatype.Type {
	if e.pair != nil && (op == MaxLoc || op == MinLoc || e.plain.Basic() == 0 || other == e.pair.Basic()) {
		return e.pair
	}
	return e.plain
}

// sizeOf returns the bytes that n elements of T take.
func sizeOf[T any](n int) (int64, error) {
	if err := apply.PointerFree[T](); err != nil {
		return 0, err
	}
	size := int64(reflect.TypeFor[T]().Size())
	if size == 0 {
		return 0, faultf(ErrType, "%v has no size", reflect.TypeFor[T]())
	}
	if n < 0 || int64(n) > math.MaxInt64/size {
		return 0, faultf(ErrSize, "%d elements of %d bytes", n, size)
	}
	return int64(n) * size, nil
}
