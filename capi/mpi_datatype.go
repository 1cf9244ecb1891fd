package main

// #include "mpi_host.h"
import "C"

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/osc"
)

var datatypes = newHandles([]*osc.Datatype{
	C.BASIC_INT8: osc.Int8, C.BASIC_INT16: osc.Int16, C.BASIC_INT32: osc.Int32, C.BASIC_INT64: osc.Int64,
	C.BASIC_UINT8: osc.Uint8, C.BASIC_UINT16: osc.Uint16, C.BASIC_UINT32: osc.Uint32, C.BASIC_UINT64: osc.Uint64,
	C.BASIC_FLOAT32: osc.Float32, C.BASIC_FLOAT64: osc.Float64, C.BASIC_COMPLEX64: osc.Complex64, C.BASIC_COMPLEX128: osc.Complex128,
	C.BASIC_BOOL: osc.Bool, C.BASIC_BYTE: osc.Byte,
	C.BASIC_LONG_DOUBLE: osc.LongDouble, C.BASIC_LONG_DOUBLE_COMPLEX: osc.LongDoubleComplex, C.BASIC_LONG_DOUBLE_INT: osc.LongDoubleInt,
	C.BASIC_FLOAT_INT: osc.FloatInt, C.BASIC_DOUBLE_INT: osc.DoubleInt, C.BASIC_LONG_INT: osc.LongInt, C.BASIC_TWO_INT: osc.TwoInt,
	C.BASIC_SHORT_INT: osc.ShortInt, C.BASIC_TWO_FLOAT: osc.TwoFloat, C.BASIC_TWO_DOUBLE: osc.TwoDouble,
}...)

func giveType(t *osc.Datatype, err error, made *C.go_handle) C.error_class {
	if err == nil {
		*made = datatypes.add(t)
	}
	return toClass(err)
}

// farside_go_mpi_nest_type puts count elements of inner where the layout has its block.
//
//export farside_go_mpi_nest_type
func farside_go_mpi_nest_type(inner C.go_handle, count C.int64_t, layout *C.struct_layout, extent C.int64_t, made *C.go_handle) C.error_class {
	t, err := nest(datatypes.get(inner), count, layout, extent)
	return giveType(t, err, made)
}

func nest(t *osc.Datatype, count C.int64_t, layout *C.struct_layout, extent C.int64_t) (_ *osc.Datatype, err error) {
	if count != 1 {
		t, err = osc.Contiguous(int(count), t)
	}
	for _, level := range layout.level[:layout.levels] {
		if err == nil {
			t, err = osc.HVector(int(level.count), 1, int64(level.stride), t)
		}
	}
	if err == nil && layout.offset != 0 {
		t, err = osc.HIndexedBlock(1, []int64{int64(layout.offset)}, t)
	}
	if err == nil {
		if _, own := t.Extent(); own != int64(extent) {
			t, err = osc.Resized(t, 0, int64(extent))
		}
	}
	return t, err
}

// A regularType is Go's translation of a layout.
type regularType struct {
	layout C.struct_layout
	extent C.int64_t
	*osc.Datatype
}

// regularTypes keeps those that were used last, by their hash. Programs such as Global Arrays make a datatype for
// each operation, in a few shapes.
var regularTypes [1 << 8]atomic.Pointer[regularType]

func regularTypeOf(l *C.struct_layout, extent C.int64_t) (*osc.Datatype, error) {
	const golden = 0x9e3779b97f4a7c15
	hash, levels := uint64(l.basic), l.level[:l.levels]
	mix := func(a, b C.int64_t) { hash = ((hash^uint64(a))*golden ^ uint64(b)) * golden }
	mix(l.offset, l.block)
	for _, level := range levels {
		mix(level.count, level.stride)
	}
	slot := &regularTypes[hash>>56]
	if t := slot.Load(); t != nil && t.extent == extent && t.layout.basic == l.basic && t.layout.offset == l.offset &&
		t.layout.block == l.block && slices.Equal(t.layout.level[:t.layout.levels], levels) {
		return t.Datatype, nil
	}
	basic := datatypes.get(C.go_handle(l.basic))
	t, err := nest(basic, l.block/C.int64_t(basic.Size()), l, extent)
	if err == nil {
		slot.Store(&regularType{*l, extent, t})
	}
	return t, err
}

func typeOf(s *C.struct_side) (*osc.Datatype, error) {
	if s.layout != nil {
		return regularTypeOf(s.layout, s.extent)
	}
	return datatypes.get(s._type), nil
}

//export farside_go_mpi_struct_type
func farside_go_mpi_struct_type(b *C.struct_blocks, made *C.go_handle) C.error_class {
	lengths := make([]int, b.count)
	displacements := make([]int64, b.count)
	for i, length := range unsafe.Slice(b.lengths, b.count) {
		lengths[i], displacements[i] = int(length), int64(unsafe.Slice(b.displacements, b.count)[i])
	}
	types := make([]*osc.Datatype, b.types)
	for i, handle := range unsafe.Slice(b._type, b.types) {
		types[i] = datatypes.get(handle)
	}
	if len(types) == 1 {
		t, err := osc.HIndexed(lengths, displacements, types[0])
		return giveType(t, err, made)
	}
	t, err := osc.Struct(lengths, displacements, types)
	return giveType(t, err, made)
}

//export farside_go_mpi_free_type
func farside_go_mpi_free_type(t C.go_handle) C.error_class {
	if t >= C.BASICS {
		datatypes.remove(t)
	}
	return C.CLASS_NONE
}
