// What the files of libfarside-mpi.so share.
#ifndef FARSIDE_MPI_LAYER_H
#define FARSIDE_MPI_LAYER_H

#include <mpi.h>

#include "bridge.h"

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define INLINE static inline __attribute__((always_inline))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// The large-count calls came with MPI 4.
#define HAVE_LARGE_COUNTS (MPI_VERSION >= 4)

#pragma GCC visibility push(hidden)

// A table finds what the layer keeps for one of the host's handles. Readers take no lock: an entry never leaves its
// chain and is never freed, and one whose key is 0 is vacant. A key is stored last, with release.
struct entry {
    uintptr_t key;
    struct entry *next;
};

enum { TABLE_BITS = 10 };
struct table {
    struct entry *chain[1 << TABLE_BITS];
};

INLINE size_t chain_of(uintptr_t key) { return (uint32_t)key * UINT32_C(0x9e3779b1) >> (32 - TABLE_BITS); }

INLINE struct entry *table_find(struct table *table, uintptr_t key) {
    struct entry *e = __atomic_load_n(&table->chain[chain_of(key)], __ATOMIC_ACQUIRE);
    while (e && UNLIKELY(__atomic_load_n(&e->key, __ATOMIC_ACQUIRE) != key)) e = e->next;
    return e;
}

// A handle is an int in one MPI and a pointer in another. The complement keeps a zeroed one from matching a vacancy.
#define KEY(handle) (~(uintptr_t)(handle))

// A window is one that Farside serves. The program's handle for it is that of its twin, an empty window of the host's.
struct window {
    struct entry entry;
    go_handle go; // 0 once it is freed
    int rank, size;

    MPI_Win twin;
    MPI_Group group;
    bool has_attributes; // the program has set one, so the twin cannot be used again

    // The values of the predefined attributes.
    void *base;
    MPI_Aint bytes;
    int disp_unit, flavor, model;
};

extern struct table windows;

// window_of returns NULL for a window that is the host's, and for what is no window.
INLINE struct window *window_of(MPI_Win win) { return (struct window *)table_find(&windows, KEY(win)); }

// A datatype is the translation of one of the host's. It lasts until the host destroys that.
struct datatype {
    struct entry entry;
    int64_t size, extent;
    int64_t true_lb, true_ub; // the data of one element lies between them
    bool predefined;
    bool dense; // any count of it is one run of bytes, from layout.offset on
    struct layout layout;
    go_handle go; // of a regular one, 0 until Go first needs it
};

extern struct table datatypes;

// translate_datatype returns NULL, and leaves a cause for raise_error, if the handle is no datatype.
struct datatype *translate_datatype(MPI_Datatype handle);

INLINE struct datatype *datatype_of(MPI_Datatype handle) {
    struct entry *e = table_find(&datatypes, KEY(handle));
    return LIKELY(e) ? (struct datatype *)e : translate_datatype(handle);
}

// op_of returns RMA_OPS for an operation that is not predefined.
INLINE enum rma_op op_of(MPI_Op op) {
    return op == MPI_SUM       ? RMA_SUM
           : op == MPI_REPLACE ? RMA_REPLACE
           : op == MPI_NO_OP   ? RMA_NO_OP
           : op == MPI_PROD    ? RMA_PROD
           : op == MPI_MIN     ? RMA_MIN
           : op == MPI_MAX     ? RMA_MAX
           : op == MPI_BAND    ? RMA_BAND
           : op == MPI_BOR     ? RMA_BOR
           : op == MPI_BXOR    ? RMA_BXOR
           : op == MPI_LAND    ? RMA_LAND
           : op == MPI_LOR     ? RMA_LOR
           : op == MPI_LXOR    ? RMA_LXOR
           : op == MPI_MAXLOC  ? RMA_MAXLOC
           : op == MPI_MINLOC  ? RMA_MINLOC
                               : RMA_OPS;
}

#pragma GCC visibility pop

#endif
