#include "shape.h"

static void make_empty(struct shape *s) {
    if (s->inner) GO(free_type, s->inner);
    *s = (struct shape){.layout.basic = s->layout.basic == BASIC_MIXED ? BASIC_BYTE : s->layout.basic, .failed = s->failed};
}

go_handle to_go(struct shape *s, int64_t extent) {
    struct layout *l = &s->layout;
    go_handle made = 0;
    if (!s->failed) GO(nest_type, s->inner ? s->inner : l->basic, s->inner ? 1 : l->block / basic_size(l->basic), l, extent, &made);
    if (s->inner) GO(free_type, s->inner);
    return made;
}

static struct shape around(go_handle inner, enum basic basic) {
    return (struct shape){.layout.basic = inner ? basic : BASIC_BYTE, .inner = inner, .failed = !inner};
}

void repeat(struct shape *s, int64_t count, int64_t stride) {
    struct layout *l = &s->layout;
    if (count == 0) make_empty(s);
    if (count == 1 || is_empty(s)) return;
    struct level *outer = l->levels > 0 ? &l->level[l->levels - 1] : NULL;
    if (!outer && !s->inner && stride == l->block) {
        l->block *= count;
    } else if (outer && stride == outer->count * outer->stride) {
        outer->count *= count;
    } else {
        if (l->levels == MAX_LEVELS) *s = around(to_go(s, stride), l->basic);
        if (!s->failed) l->level[l->levels++] = (struct level){count, stride};
    }
}

struct shape from_blocks(struct blocks *blocks, enum basic basic) {
    bool whole = true;
    go_handle made = 0;
    for (int64_t i = 0; i < blocks->types; i++) whole = whole && blocks->type[i];
    if (whole) GO(struct_type, blocks, &made);
    for (int64_t i = 0; i < blocks->types; i++) GO(free_type, blocks->type[i]);
    return around(made, basic);
}

void scatter(struct shape *s, int64_t extent, int64_t count, int64_t *lengths, int64_t *displacements) {
    int64_t n = 0;
    bool even = true;
    for (int64_t i = 0; i < count; i++) {
        if (lengths[i] == 0) continue;
        lengths[n] = lengths[i], displacements[n] = displacements[i];
        even = even && lengths[n] == lengths[0] && (n < 2 || displacements[n] - displacements[n - 1] == displacements[1] - displacements[0]);
        n++;
    }
    if (n == 0 || is_empty(s)) {
        make_empty(s);
    } else if (even) {
        repeat(s, lengths[0], extent);
        repeat(s, n, n > 1 ? displacements[1] - displacements[0] : 0);
        s->layout.offset += displacements[0];
    } else {
        enum basic basic = s->layout.basic;
        go_handle element = to_go(s, extent);
        *s = from_blocks(&(struct blocks){n, 1, lengths, displacements, &element}, basic);
    }
}
