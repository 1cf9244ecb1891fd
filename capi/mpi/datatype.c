// Translates the host's datatypes, by asking it how each was made. No constructor is intercepted, so types that are never
// used on a window cost nothing, and it does not matter which language made them.
//
// A translation is kept in a table. An attribute on the type takes it out again, before the host can reuse the handle.
#include <pthread.h>
#include <stdlib.h>

#include "shape.h"

struct table datatypes;

#if HAVE_LARGE_COUNTS
typedef MPI_Count length;
#define LARGE(call) PMPI_Type_##call##_c
#else
typedef int length;
#define LARGE(call) PMPI_Type_##call##_x
#endif

struct envelope {
    length integers, addresses, counts, types;
    int combiner;
};

static bool open_envelope(MPI_Datatype type, struct envelope *e) {
    *e = (struct envelope){0};
#if HAVE_LARGE_COUNTS
    return PMPI_Type_get_envelope_c(type, &e->integers, &e->addresses, &e->counts, &e->types, &e->combiner) == MPI_SUCCESS;
#else
    return PMPI_Type_get_envelope(type, &e->integers, &e->addresses, &e->types, &e->combiner) == MPI_SUCCESS;
#endif
}

static bool is_predefined(const struct envelope *e) {
    return e->combiner == MPI_COMBINER_NAMED || e->combiner == MPI_COMBINER_F90_INTEGER || e->combiner == MPI_COMBINER_F90_REAL ||
           e->combiner == MPI_COMBINER_F90_COMPLEX;
}

// The arguments of a constructor: its integers, then its addresses, then its large counts. That is the order of its
// parameters, except in the large-count forms of the two array constructors.
struct contents {
    struct envelope envelope;
    int64_t *numbers;
    MPI_Datatype *types;
    int64_t room[32]; // for most constructors
};

static void read_contents(struct contents *c, MPI_Datatype type, const struct envelope *e) {
    _Static_assert(sizeof(MPI_Aint) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t), "the host writes them in place");
    size_t count = (size_t)e->integers + e->addresses + e->counts, words = count + e->types + e->integers;
    c->envelope = *e;
    c->numbers = words <= COUNT(c->room) ? c->room : allocate(words, sizeof(int64_t));
    c->types = (MPI_Datatype *)(c->numbers + count);
    int *integers = (int *)(c->numbers + count + e->types);
    MPI_Aint *addresses = (MPI_Aint *)(c->numbers + e->integers);
#if HAVE_LARGE_COUNTS
    PMPI_Type_get_contents_c(type, e->integers, e->addresses, e->counts, e->types, integers, addresses,
                             (MPI_Count *)(addresses + e->addresses), c->types);
#else
    PMPI_Type_get_contents(type, e->integers, e->addresses, e->types, integers, addresses, c->types);
#endif
    for (length i = 0; i < e->integers; i++) c->numbers[i] = integers[i];
}

static void free_contents(struct contents *c) {
    for (length i = 0; i < c->envelope.types; i++) {
        const struct datatype *known = kept_datatype(c->types[i]);
        struct envelope e;
        if (known ? !known->predefined : open_envelope(c->types[i], &e) && !is_predefined(&e)) PMPI_Type_free(&c->types[i]);
    }
    if (c->numbers != c->room) free(c->numbers);
}

static int64_t extent_of(MPI_Datatype type) {
    MPI_Count lb, extent;
    LARGE(get_extent)(type, &lb, &extent);
    return extent;
}

static void shape_of(struct shape *s, MPI_Datatype type, int64_t *extent);

static void subarray(struct shape *s, int64_t extent, const struct contents *c) {
    bool large = c->envelope.counts > 0;
    int64_t n = c->numbers[0], *sizes = c->numbers + (large ? 2 : 1), *subsizes = sizes + n, *starts = subsizes + n;
    bool fortran = (large ? c->numbers[1] : starts[n]) == MPI_ORDER_FORTRAN;
    for (int64_t i = 0; i < n; i++) {
        int64_t d = fortran ? i : n - 1 - i;
        repeat(s, subsizes[d], extent);
        s->layout.offset += starts[d] * extent;
        extent *= sizes[d];
    }
}

// deal keeps, of size copies of s, every period-th block from the first-th on. The last may be cut short.
static void deal(struct shape *s, int64_t extent, int64_t size, int64_t block, int64_t first, int64_t period) {
    int64_t blocks = (size + block - 1) / block, mine = first < blocks ? (blocks - first - 1) / period + 1 : 0;
    int64_t *lengths = allocate(2 * mine, sizeof *lengths), *displacements = lengths + mine;
    for (int64_t i = 0; i < mine; i++) {
        int64_t start = (first + i * period) * block;
        lengths[i] = size - start < block ? size - start : block;
        displacements[i] = start * extent;
    }
    scatter(s, extent, mine, lengths, displacements);
    free(lengths);
}

static void darray(struct shape *s, int64_t extent, const struct contents *c) {
    bool large = c->envelope.counts > 0;
    int64_t rank = c->numbers[1], n = c->numbers[2];
    int64_t *sizes = c->numbers + (large ? c->envelope.integers : 3), *distributions = c->numbers + 3 + (large ? 0 : n);
    int64_t *arguments = distributions + n, *grid = arguments + n;
    bool fortran = grid[n] == MPI_ORDER_FORTRAN;
    for (int64_t i = 0; i < n; i++) {
        int64_t d = fortran ? i : n - 1 - i, coordinate = rank, block = arguments[d];
        for (int64_t later = d + 1; later < n; later++) coordinate /= grid[later]; // the grid is in C's order, whatever the array's
        if (block == MPI_DISTRIBUTE_DFLT_DARG) block = distributions[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d];
        if (distributions[d] == MPI_DISTRIBUTE_NONE || sizes[d] == 0) repeat(s, sizes[d], extent);
        else deal(s, extent, sizes[d], block, coordinate % grid[d], grid[d]);
        extent *= sizes[d];
    }
}

static void indexed(struct shape *s, int64_t extent, const struct contents *c, bool one_length, bool in_bytes) {
    int64_t n = c->numbers[0], *lengths = c->numbers + 1, *displacements = lengths + (one_length ? 1 : n);
    if (one_length) lengths = allocate(n, sizeof *lengths);
    for (int64_t i = 0; i < n; i++) {
        if (one_length) lengths[i] = c->numbers[1];
        if (!in_bytes) displacements[i] *= extent;
    }
    scatter(s, extent, n, lengths, displacements);
    if (one_length) free(lengths);
}

static struct shape structure(const struct contents *c) {
    int64_t count = c->numbers[0], *lengths = c->numbers + 1, *displacements = lengths + count, n = 0, extent;
    MPI_Datatype *types = allocate(count, sizeof *types);
    bool alike = true;
    for (int64_t i = 0; i < count; i++) {
        MPI_Count size;
        LARGE(size)(c->types[i], &size);
        if (lengths[i] == 0 || size == 0) continue;
        lengths[n] = lengths[i], displacements[n] = displacements[i], types[n] = c->types[i];
        alike = alike && types[n] == types[0];
        n++;
    }
    struct shape s = {.layout.basic = BASIC_BYTE};
    if (n > 0 && alike) {
        shape_of(&s, types[0], &extent);
        scatter(&s, extent, n, lengths, displacements);
    } else if (n > 0) {
        struct blocks blocks = {n, n, lengths, displacements, allocate(n, sizeof(go_handle))};
        enum basic basic = BASIC_MIXED;
        for (int64_t i = 0; i < n; i++) {
            shape_of(&s, types[i], &extent);
            basic = i == 0 || basic == s.layout.basic ? s.layout.basic : BASIC_MIXED;
            blocks.type[i] = to_go(&s, extent);
        }
        s = from_blocks(&blocks, basic);
        free(blocks.type);
    }
    free(types);
    return s;
}

static void construct(struct shape *s, const struct contents *c) {
    int combiner = c->envelope.combiner;
    const int64_t *v = c->numbers;
    if (combiner == MPI_COMBINER_STRUCT) {
        *s = structure(c);
        return;
    }
    int64_t extent = 0;
    if (c->envelope.types == 1) shape_of(s, c->types[0], &extent);
    else start_shape(s, BASIC_BYTE, 0);
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED: break; // the host knows the extent
    case MPI_COMBINER_CONTIGUOUS: repeat(s, v[0], extent); break;
    case MPI_COMBINER_VECTOR: repeat(s, v[1], extent), repeat(s, v[0], v[2] * extent); break;
    case MPI_COMBINER_HVECTOR: repeat(s, v[1], extent), repeat(s, v[0], v[2]); break;
    case MPI_COMBINER_INDEXED: indexed(s, extent, c, false, false); break;
    case MPI_COMBINER_HINDEXED: indexed(s, extent, c, false, true); break;
    case MPI_COMBINER_INDEXED_BLOCK: indexed(s, extent, c, true, false); break;
    case MPI_COMBINER_HINDEXED_BLOCK: indexed(s, extent, c, true, true); break;
    case MPI_COMBINER_SUBARRAY: subarray(s, extent, c); break;
    case MPI_COMBINER_DARRAY: darray(s, extent, c); break;
    default: s->failed = fault(CLASS_TYPE, "the datatype comes from a constructor that Farside does not know: combiner %d", combiner);
    }
}

static void predefined_shape(struct shape *s, MPI_Datatype type, int combiner) {
    MPI_Count size;
    LARGE(size)(type, &size);
    enum basic basic = basic_of(type, combiner, size);
    bool padded = size != 0 && size != extent_of(type); // only a pair can be
    start_shape(s, basic, padded ? 0 : size);
    if (padded && basic != BASIC_BYTE) s->inner = basic;
    else if (padded) s->failed = fault(CLASS_TYPE, "the datatype holds a pair that Farside does not know");
}

static void shape_in(struct shape *s, MPI_Datatype type, const struct envelope *e) {
    if (is_predefined(e)) {
        predefined_shape(s, type, e->combiner);
        return;
    }
    struct contents c;
    read_contents(&c, type, e);
    construct(s, &c);
    free_contents(&c);
}

// shape_of is for the types inside another. It keeps only the predefined ones: the host may have made the others just now.
static void shape_of(struct shape *s, MPI_Datatype type, int64_t *extent) {
    const struct datatype *known = kept_datatype(type);
    struct envelope e;
    if (!known || known->layout.levels == IRREGULAR) {
        open_envelope(type, &e);
        known = is_predefined(&e) ? datatype_of(type) : NULL;
    }
    if (known && known->layout.levels != IRREGULAR) {
        *extent = known->extent, s->inner = 0, s->failed = false;
        copy_layout(&s->layout, &known->layout);
    } else {
        *extent = extent_of(type);
        shape_in(s, type, &e);
    }
}

static void find_bounds(struct datatype *t) {
    const struct layout *l = &t->layout;
    t->size = l->block, t->true_lb = l->offset, t->true_ub = l->offset + l->block;
    for (const struct level *at = l->level; at < l->level + l->levels; at++) {
        t->size *= at->count;
        *(at->stride < 0 ? &t->true_lb : &t->true_ub) += (at->count - 1) * at->stride;
    }
}

static int keyval;

static int forget(MPI_Datatype type, int key, void *kept, void *unused) {
    (void)type, (void)key, (void)unused;
    struct datatype *t = kept;
    if (t->go) GO(free_type, t->go);
    table_vacate(&t->entry);
    return MPI_SUCCESS;
}

static void make_keyval(void) { PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &keyval, NULL); }

// keep publishes a claimed translation, unless another thread has been quicker.
static struct datatype *keep(MPI_Datatype handle, struct datatype *fresh) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_once(&once, make_keyval);
    pthread_mutex_lock(&lock);
    struct datatype *kept = kept_datatype(handle);
    if (!kept) {
        if (!fresh->predefined && PMPI_Type_set_attr(handle, keyval, fresh) != MPI_SUCCESS) die("the MPI cannot keep an attribute on a datatype");
        table_publish(&fresh->entry, KEY(handle));
    }
    pthread_mutex_unlock(&lock);
    if (kept) forget(handle, keyval, fresh, NULL);
    return kept ? kept : fresh;
}

static void describe_regular(struct datatype *t, const struct shape *s) {
    copy_layout(&t->layout, &s->layout);
    if (is_empty(s)) t->layout.offset = 0;
    find_bounds(t);
    t->dense = t->layout.levels == 0 && (t->size == t->extent || t->size == 0);
    if (t->dense && t->layout.offset == 0 && t->predefined && t->size == basic_size(t->layout.basic)) t->go = t->layout.basic;
}

// describe_irregular consumes s, and returns false if that has failed.
static bool describe_irregular(struct datatype *t, MPI_Datatype handle, struct shape *s) {
    MPI_Count size, lb, extent;
    LARGE(size)(handle, &size);
    LARGE(get_true_extent)(handle, &lb, &extent);
    t->size = size, t->true_lb = lb, t->true_ub = lb + extent, t->layout.basic = s->layout.basic, t->layout.levels = IRREGULAR;
    return (t->go = t->predefined ? s->inner : to_go(s, t->extent));
}

static bool is_datatype(MPI_Datatype handle, struct envelope *e) { return handle != MPI_DATATYPE_NULL && handle && open_envelope(handle, e); }

struct datatype *translate_datatype(MPI_Datatype handle) {
    struct envelope e;
    if (!is_datatype(handle, &e)) return fault(CLASS_TYPE, "a datatype is null or invalid"), NULL;
    struct shape s;
    shape_in(&s, handle, &e);
    struct datatype *t = table_claim(&datatypes, KEY(handle), sizeof *t);
    t->extent = extent_of(handle), t->predefined = is_predefined(&e);
    if (!s.inner && !s.failed) describe_regular(t, &s);
    else if (!describe_irregular(t, handle, &s)) return table_vacate(&t->entry), NULL;
    return keep(handle, t);
}

// simple_shape takes the types that a few multiplications describe: one strided constructor, on a type that is kept.
static bool simple_shape(struct shape *s, MPI_Datatype handle) {
    struct envelope e;
    if (!is_datatype(handle, &e) || (e.combiner != MPI_COMBINER_CONTIGUOUS && e.combiner != MPI_COMBINER_VECTOR &&
                                     e.combiner != MPI_COMBINER_HVECTOR && e.combiner != MPI_COMBINER_SUBARRAY))
        return false;
    struct contents c;
    read_contents(&c, handle, &e);
    const struct datatype *element = kept_datatype(c.types[0]);
    int64_t most_levels = e.combiner == MPI_COMBINER_SUBARRAY ? c.numbers[0] : 2;
    bool simple = element && element->layout.levels != IRREGULAR && element->layout.levels + most_levels <= MAX_LEVELS;
    if (simple) construct(s, &c);
    free_contents(&c);
    return simple;
}

// Global Arrays makes a datatype for each operation, and the attribute costs more than a simple type's translation.
// So only one in KEEP_EVERY of those is kept, which soon catches a type that is used again and again.
const struct datatype *translate_for_one_call(MPI_Datatype handle, struct datatype *room) {
    enum { KEEP_EVERY = 61 }; // a prime, so that a program's loop does not stay in step with it
    static THREAD_LOCAL unsigned translations;
    struct shape s;
    if (++translations % KEEP_EVERY == 0 || !simple_shape(&s, handle)) return translate_datatype(handle);
    room->extent = extent_of(handle), room->predefined = false, room->go = 0;
    describe_regular(room, &s);
    return room;
}
