/* Every kind of datatype at the origin and at the target, against what the host's own messages do with it. */
#include "traps.h"

enum { INTS = 512, MIDDLE = 128, KINDS = 14 };

/* Each has 12 ints, so that any can be paired with any. */
static MPI_Datatype make(int kind) {
    MPI_Datatype type, inner;
    int lengths[] = {5, 0, 3, 4}, places[] = {20, 1, 2, 9}, sizes[] = {4, 5, 3}, part[] = {2, 3, 2}, starts[] = {1, 2, 1};
    int global[] = {6, 8}, ways[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2}, grid[] = {2, 2};
    MPI_Aint bytes[] = {80, 4, -24, 36};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    MPI_Type_vector(2, 2, 3, MPI_INT, &inner);
    switch (kind) {
    case 0: MPI_Type_contiguous(12, MPI_INT, &type); break;
    case 1: MPI_Type_vector(4, 3, 5, MPI_INT, &type); break;
    case 2: MPI_Type_vector(6, 2, -4, MPI_INT, &type); break;
    case 3: MPI_Type_create_hvector(3, 1, 44, inner, &type); break;
    case 4: MPI_Type_indexed(4, lengths, places, MPI_INT, &type); break;
    case 5: MPI_Type_create_hindexed(4, lengths, bytes, MPI_INT, &type); break;
    case 6: MPI_Type_create_indexed_block(3, 1, places, inner, &type); break;
    case 7: MPI_Type_create_hindexed_block(4, 3, bytes, MPI_INT, &type); break;
    case 8: MPI_Type_create_struct(4, lengths, bytes, ints, &type); break;
    case 9: MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_INT, &type); break;
    case 10: MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_FORTRAN, MPI_INT, &type); break;
    case 11: MPI_Type_create_darray(4, 3, 2, global, ways, blocks, grid, MPI_ORDER_C, MPI_INT, &type); break;
    case 12: MPI_Type_create_darray(4, 1, 2, global, ways, blocks, grid, MPI_ORDER_FORTRAN, MPI_INT, &type); break;
    default:
        MPI_Type_free(&inner);
        MPI_Type_vector(6, 2, 7, MPI_INT, &inner);
        MPI_Type_create_resized(inner, -4, 8, &type);
    }
    MPI_Type_free(&inner);
    MPI_Type_commit(&type);
    return type;
}

static void copy(int *to, MPI_Datatype to_type, const int *from, MPI_Datatype from_type) {
    MPI_Sendrecv(from + MIDDLE, 2, from_type, 0, 0, to + MIDDLE, 2, to_type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/* The types are made anew each time, so a handle comes back with another layout. */
static void pair(int origin_kind, int target_kind, int *base, MPI_Win win) {
    int source[INTS], once[INTS] = {0}, got[INTS] = {0}, expected[INTS] = {0};
    MPI_Datatype origin = make(origin_kind), target = make(target_kind);
    for (int i = 0; i < INTS; i++) source[i] = i + 1;
    copy(once, target, source, origin);
    copy(expected, origin, once, target);

    memset(base, 0, sizeof once);
    MPI_Win_fence(0, win);
    MPI_Put(source + MIDDLE, 2, origin, right, MIDDLE, 2, target, win);
    MPI_Win_fence(0, win);
    MPI_Get(got + MIDDLE, 2, origin, right, MIDDLE, 2, target, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(source + MIDDLE, 2, origin, right, MIDDLE, 2, target, MPI_SUM, win);
    MPI_Type_free(&origin); /* an operation keeps its types */
    MPI_Type_free(&target);
    MPI_Win_fence(0, win);
    for (int i = 0; i < INTS; i++) {
        if (base[i] != 2 * once[i] || got[i] != expected[i]) fprintf(stderr, "kinds %d and %d, at %d\n", origin_kind, target_kind, i);
        CHECK(base[i] == 2 * once[i] && got[i] == expected[i]);
    }
}

static void padded_pairs(void) {
    struct { long double value; int rank; } *best, mine = {me == 1 ? 9.5L : 1.0L, me};
    MPI_Win win;
    MPI_Win_allocate(sizeof *best, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &best, &win);
    best->value = 0, best->rank = -1;
    MPI_Win_fence(0, win);
    MPI_Accumulate(&mine, 1, MPI_LONG_DOUBLE_INT, 0, 0, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
    CHECK(me != 0 || (best->value == 9.5L && best->rank == 1));
    MPI_Win_free(&win);
}

void test_datatypes(void) {
    MPI_Win win;
    int *base;
    MPI_Win_allocate(INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CHECK(on_farside(win));
    for (int i = 0; i < KINDS * KINDS; i++) pair(i / KINDS, i % KINDS, base, win);
    MPI_Win_free(&win);
    padded_pairs();
}

void test_large_counts(void) {
#if MPI_VERSION >= 4
    MPI_Win win;
    MPI_Request r[4];
    MPI_Datatype two;
    long *base, values[] = {1, 2}, got[4][2];
    MPI_Type_contiguous_c(2, MPI_LONG, &two);
    MPI_Type_commit(&two);
    MPI_Win_allocate_c(sizeof values, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CHECK(on_farside(win));
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
    MPI_Put_c(values, 2, MPI_LONG, right, 0, 1, two, win);
    MPI_Win_flush(right, win);
    MPI_Accumulate_c(values, 2, MPI_LONG, right, 0, 1, two, MPI_SUM, win);
    MPI_Get_accumulate_c(values, 2, MPI_LONG, got[0], 1, two, right, 0, 1, two, MPI_SUM, win);
    MPI_Win_flush(right, win);
    MPI_Get_c(got[1], 2, MPI_LONG, right, 0, 1, two, win);
    MPI_Win_flush(right, win);
    MPI_Rput_c(values, 2, MPI_LONG, right, 0, 1, two, win, &r[0]);
    MPI_Win_flush(right, win);
    MPI_Raccumulate_c(values, 2, MPI_LONG, right, 0, 1, two, MPI_SUM, win, &r[1]);
    MPI_Rget_accumulate_c(values, 2, MPI_LONG, got[2], 1, two, right, 0, 1, two, MPI_SUM, win, &r[2]);
    MPI_Win_flush(right, win);
    MPI_Rget_c(got[3], 2, MPI_LONG, right, 0, 1, two, win, &r[3]);
    for (int i = 0; i < 4; i++) MPI_Wait(&r[i], MPI_STATUS_IGNORE);
    MPI_Win_unlock(right, win);
    for (int i = 0; i < 4; i++) CHECK(got[i][0] == 2 + i % 2 && got[i][1] == 2 * got[i][0]);
    MPI_Win_free(&win);
    MPI_Type_free(&two);
#endif
}
