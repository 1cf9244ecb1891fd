package main

// #include "mpi_host.h"
import "C"

import (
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
	var err error
	t := datatypes.get(inner)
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
	return giveType(t, err, made)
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
