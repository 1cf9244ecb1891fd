// Builds the layout of a datatype from the inside out, as its constructors did.
//
// Most types are regular, and those never reach Go here: describing one is arithmetic. Whatever is not regular becomes
// a type of Go's, which then stands where the block would, inside any further levels.
#ifndef FARSIDE_MPI_SHAPE_H
#define FARSIDE_MPI_SHAPE_H

#include "layer.h"

#pragma GCC visibility push(hidden)

struct shape {
    struct layout layout; // never IRREGULAR
    go_handle inner;      // owned; 0 if the shape is regular
    bool failed;          // and the cause is set
};

INLINE bool is_empty(const struct shape *s) { return !s->inner && s->layout.block == 0; }

// These two leave the unused levels alone: a program may make a datatype for each operation.

INLINE void start_shape(struct shape *s, enum basic basic, int64_t block) {
    s->layout.basic = basic, s->layout.levels = 0, s->layout.offset = 0, s->layout.block = block, s->inner = 0, s->failed = false;
}

INLINE void copy_layout(struct layout *to, const struct layout *from) {
    to->basic = from->basic, to->levels = from->levels, to->offset = from->offset, to->block = from->block;
    for (int i = 0; i < from->levels; i++) to->level[i] = from->level[i];
}

// repeat makes s count copies of itself, stride bytes apart.
void repeat(struct shape *s, int64_t count, int64_t stride);
// scatter makes s count blocks of itself. Copies in a block are extent apart, and displacements are in bytes.
// It reorders the arrays.
void scatter(struct shape *s, int64_t extent, int64_t count, int64_t *lengths, int64_t *displacements);
// to_go consumes s, and returns 0 if it has failed.
go_handle to_go(struct shape *s, int64_t extent);
// from_blocks returns the shape of blocks whose types are Go's already. It frees those.
struct shape from_blocks(struct blocks *blocks, enum basic basic);

#pragma GCC visibility pop

#endif
