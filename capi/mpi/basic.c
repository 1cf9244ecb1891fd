// MPI's predefined datatypes, as the basic types that osc computes in.
#include <limits.h>

#include "layer.h"

int64_t basic_size(enum basic basic) {
    static const unsigned char sizes[BASICS] = {
        [BASIC_INT8] = 1, [BASIC_INT16] = 2, [BASIC_INT32] = 4, [BASIC_INT64] = 8,
        [BASIC_UINT8] = 1, [BASIC_UINT16] = 2, [BASIC_UINT32] = 4, [BASIC_UINT64] = 8,
        [BASIC_FLOAT32] = 4, [BASIC_FLOAT64] = 8, [BASIC_COMPLEX64] = 8, [BASIC_COMPLEX128] = 16,
        [BASIC_BOOL] = 1, [BASIC_BYTE] = 1, [BASIC_LONG_DOUBLE] = 16, [BASIC_LONG_DOUBLE_COMPLEX] = 32,
        [BASIC_FLOAT_INT] = 8, [BASIC_DOUBLE_INT] = 12, [BASIC_LONG_INT] = 12, [BASIC_TWO_INT] = 8, [BASIC_SHORT_INT] = 6,
        [BASIC_TWO_FLOAT] = 8, [BASIC_TWO_DOUBLE] = 16, [BASIC_LONG_DOUBLE_INT] = 20,
    };
    return sizes[basic];
}

// A family is a range of basic types that differ only in size. The host knows which size its Fortran compiler chose.
struct family {
    enum basic first, last;
};

#define ONLY(basic) {basic, basic}
#define SIGNED {BASIC_INT8, BASIC_INT64}
#define UNSIGNED {BASIC_UINT8, BASIC_UINT64}
#define REAL {BASIC_FLOAT32, BASIC_FLOAT64}
#define COMPLEX {BASIC_COMPLEX64, BASIC_COMPLEX128}
#define TWO_REALS {BASIC_TWO_FLOAT, BASIC_TWO_DOUBLE}

static struct family family_of(MPI_Datatype type, int combiner) {
    const struct {
        MPI_Datatype type;
        struct family family;
    } known[] = {
        {MPI_DOUBLE, REAL}, {MPI_FLOAT, REAL}, {MPI_REAL, REAL}, {MPI_DOUBLE_PRECISION, REAL},
        {MPI_INT, SIGNED}, {MPI_LONG, SIGNED}, {MPI_LONG_LONG, SIGNED}, {MPI_SHORT, SIGNED}, {MPI_SIGNED_CHAR, SIGNED},
        {MPI_INT8_T, SIGNED}, {MPI_INT16_T, SIGNED}, {MPI_INT32_T, SIGNED}, {MPI_INT64_T, SIGNED},
        {MPI_AINT, SIGNED}, {MPI_OFFSET, SIGNED}, {MPI_COUNT, SIGNED}, {MPI_WCHAR, SIGNED},
        {MPI_INTEGER, SIGNED}, {MPI_LOGICAL, SIGNED}, {MPI_CHARACTER, SIGNED},
        {MPI_CHAR, ONLY(CHAR_MIN < 0 ? BASIC_INT8 : BASIC_UINT8)},
        {MPI_UNSIGNED, UNSIGNED}, {MPI_UNSIGNED_LONG, UNSIGNED}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
        {MPI_UNSIGNED_SHORT, UNSIGNED}, {MPI_UNSIGNED_CHAR, UNSIGNED},
        {MPI_UINT8_T, UNSIGNED}, {MPI_UINT16_T, UNSIGNED}, {MPI_UINT32_T, UNSIGNED}, {MPI_UINT64_T, UNSIGNED},
        {MPI_C_FLOAT_COMPLEX, COMPLEX}, {MPI_C_DOUBLE_COMPLEX, COMPLEX}, {MPI_COMPLEX, COMPLEX}, {MPI_DOUBLE_COMPLEX, COMPLEX},
        {MPI_CXX_FLOAT_COMPLEX, COMPLEX}, {MPI_CXX_DOUBLE_COMPLEX, COMPLEX},
        {MPI_C_BOOL, ONLY(BASIC_BOOL)}, {MPI_CXX_BOOL, ONLY(BASIC_BOOL)},
        {MPI_LONG_DOUBLE, ONLY(BASIC_LONG_DOUBLE)}, {MPI_LONG_DOUBLE_INT, ONLY(BASIC_LONG_DOUBLE_INT)},
        {MPI_C_LONG_DOUBLE_COMPLEX, ONLY(BASIC_LONG_DOUBLE_COMPLEX)}, {MPI_CXX_LONG_DOUBLE_COMPLEX, ONLY(BASIC_LONG_DOUBLE_COMPLEX)},
        {MPI_FLOAT_INT, ONLY(BASIC_FLOAT_INT)}, {MPI_DOUBLE_INT, ONLY(BASIC_DOUBLE_INT)}, {MPI_LONG_INT, ONLY(BASIC_LONG_INT)},
        {MPI_SHORT_INT, ONLY(BASIC_SHORT_INT)}, {MPI_2INT, ONLY(BASIC_TWO_INT)}, {MPI_2INTEGER, ONLY(BASIC_TWO_INT)},
        {MPI_2REAL, TWO_REALS}, {MPI_2DOUBLE_PRECISION, TWO_REALS},
#ifdef MPI_INTEGER8 // Open MPI has the sized types only if it was built with Fortran
        {MPI_INTEGER1, SIGNED}, {MPI_INTEGER2, SIGNED}, {MPI_INTEGER4, SIGNED}, {MPI_INTEGER8, SIGNED},
        {MPI_REAL4, REAL}, {MPI_REAL8, REAL}, {MPI_COMPLEX8, COMPLEX}, {MPI_COMPLEX16, COMPLEX},
#endif
#ifdef MPI_LOGICAL8
        {MPI_LOGICAL1, SIGNED}, {MPI_LOGICAL2, SIGNED}, {MPI_LOGICAL4, SIGNED}, {MPI_LOGICAL8, SIGNED},
#endif
    };
    if (combiner == MPI_COMBINER_F90_INTEGER) return (struct family)SIGNED;
    if (combiner == MPI_COMBINER_F90_REAL) return (struct family)REAL;
    if (combiner == MPI_COMBINER_F90_COMPLEX) return (struct family)COMPLEX;
    for (size_t i = 0; i < COUNT(known); i++)
        if (known[i].type == type) return known[i].family;
    return (struct family)ONLY(BASIC_BYTE);
}

enum basic basic_of(MPI_Datatype predefined, int combiner, int64_t size) {
    struct family family = family_of(predefined, combiner);
    for (enum basic basic = family.first; basic <= family.last; basic++)
        if (basic_size(basic) == size) return basic;
    return BASIC_BYTE;
}
