// What libfarside-mpi.so and the Go half in libfarside.so both know. Nothing here depends on which MPI is the host.
#ifndef FARSIDE_MPI_BRIDGE_H
#define FARSIDE_MPI_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A go_handle names an object of Go's. It is never 0.
typedef uintptr_t go_handle;

// A basic type is what osc computes in. Its number is also its go_handle as a datatype.
enum basic {
    BASIC_MIXED, // a datatype that has several
    BASIC_INT8, BASIC_INT16, BASIC_INT32, BASIC_INT64, BASIC_UINT8, BASIC_UINT16, BASIC_UINT32, BASIC_UINT64,
    BASIC_FLOAT32, BASIC_FLOAT64, BASIC_COMPLEX64, BASIC_COMPLEX128, BASIC_BOOL, BASIC_BYTE,
    BASIC_LONG_DOUBLE, BASIC_LONG_DOUBLE_COMPLEX,
    BASIC_FLOAT_INT, BASIC_DOUBLE_INT, BASIC_LONG_INT, BASIC_TWO_INT, BASIC_SHORT_INT, BASIC_TWO_FLOAT, BASIC_TWO_DOUBLE,
    BASIC_LONG_DOUBLE_INT,
    BASICS
};

enum rma_op {
    RMA_SUM, RMA_PROD, RMA_MIN, RMA_MAX, RMA_LAND, RMA_LOR, RMA_LXOR, RMA_BAND, RMA_BOR, RMA_BXOR,
    RMA_MAXLOC, RMA_MINLOC, RMA_REPLACE, RMA_NO_OP,
    RMA_OPS // none of them
};

enum flavor { FLAVOR_CREATE, FLAVOR_ALLOCATE, FLAVOR_DYNAMIC, FLAVOR_SHARED };

// NULL_RANK stands for MPI_PROC_NULL, whose value differs among MPIs.
enum { NULL_RANK = INT32_MIN };

// A level repeats all that lies inside it, count times and stride bytes apart.
struct level {
    int64_t count, stride;
};

enum { MAX_LEVELS = 8, IRREGULAR = -1 };

// A layout says where the data of one element of a datatype lies, in the order of its type map. A regular one is a
// block of bytes at an offset, inside levels of repetition, the innermost first. With no level it is contiguous.
// No level has a count below 2, but strides may be negative or overlap. A layout with no data has a block of 0 and no level.
struct layout {
    enum basic basic; // never BASIC_MIXED in a regular layout
    int levels;       // or IRREGULAR, as for a pair with padding: then only Go knows the layout
    int64_t offset, block;
    struct level level[MAX_LEVELS];
};

#endif
