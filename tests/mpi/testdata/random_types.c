/* Seeded datatypes, nested up to three deep from every constructor, against what the host packs with them.
   A get shows the layout at the target, and a put the layout at the origin. Types may name a byte twice, which both allow. */
#include "check.h"

enum { TYPES = 1500, ROOM = 1 << 16, MIDDLE = ROOM / 2 };

static unsigned seed;
static int between(int lo, int hi) { return lo + rand_r(&seed) % (hi - lo + 1); }

/* MPI 4's large-count constructors report their arguments in another order. */
#if MPI_VERSION >= 4
static const MPI_Count *wide(const int *values, int n) {
    static MPI_Count room[8][3];
    static int turn;
    MPI_Count *out = room[turn++ % 8];
    for (int i = 0; i < n; i++) out[i] = values[i];
    return out;
}
#define EITHER(name, plain, large) (between(0, 1) ? MPI_Type_##name plain : MPI_Type_##name##_c large)
#else
#define EITHER(name, plain, large) MPI_Type_##name plain
#endif

static void release(MPI_Datatype type) {
    if (type != MPI_INT && type != MPI_DOUBLE && type != MPI_SHORT && type != MPI_SHORT_INT) MPI_Type_free(&type);
}

static MPI_Datatype array(int distributed, MPI_Datatype old) {
    int n = between(1, 3), order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, processes = 1;
    int sizes[3], part[3], starts[3], ways[3], blocks[3], grid[3];
    MPI_Datatype type;
    for (int i = 0; i < n; i++) {
        sizes[i] = between(2, 7), part[i] = between(1, sizes[i]), starts[i] = between(0, sizes[i] - part[i]);
        ways[i] = (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE}[between(0, 2)];
        processes *= grid[i] = ways[i] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3);
        blocks[i] = ways[i] == MPI_DISTRIBUTE_CYCLIC ? between(1, 3) : (sizes[i] + grid[i] - 1) / grid[i] + between(0, 1);
        if (ways[i] == MPI_DISTRIBUTE_NONE || between(0, 1)) blocks[i] = MPI_DISTRIBUTE_DFLT_DARG;
    }
    int rank = between(0, processes - 1);
    if (distributed)
        EITHER(create_darray, (processes, rank, n, sizes, ways, blocks, grid, order, old, &type),
               (processes, rank, n, wide(sizes, n), ways, blocks, grid, order, old, &type));
    else
        EITHER(create_subarray, (n, sizes, part, starts, order, old, &type), (n, wide(sizes, n), wide(part, n), wide(starts, n), order, old, &type));
    return type;
}

static MPI_Datatype make(int depth) {
    if (depth == 0) return (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_DOUBLE, MPI_SHORT, MPI_SHORT_INT}[between(0, 4)];
    MPI_Datatype old = make(between(0, 3) ? depth - 1 : 0), type, parts[3];
    int n = between(1, 3), length = between(1, 3), step = between(-4, 4), evenly = between(0, 1), lengths[3], places[3], eights[3];
    MPI_Aint bytes[3];
    for (int i = 0; i < 3; i++) {
        lengths[i] = evenly || i == 0 ? length : between(0, 3), places[i] = evenly ? 1 + i * step : between(-6, 6);
        bytes[i] = eights[i] = 8 * places[i];
    }
    switch (between(0, 11)) {
    case 0: EITHER(contiguous, (n, old, &type), (n, old, &type)); break;
    case 1: EITHER(vector, (n, length, step, old, &type), (n, length, step, old, &type)); break;
    case 2: EITHER(create_hvector, (n, length, 8 * step, old, &type), (n, length, 8 * step, old, &type)); break;
    case 3: EITHER(indexed, (n, lengths, places, old, &type), (n, wide(lengths, n), wide(places, n), old, &type)); break;
    case 4: EITHER(create_hindexed, (n, lengths, bytes, old, &type), (n, wide(lengths, n), wide(eights, n), old, &type)); break;
    case 5: EITHER(create_indexed_block, (n, length, places, old, &type), (n, length, wide(places, n), old, &type)); break;
    case 6: EITHER(create_hindexed_block, (n, length, bytes, old, &type), (n, length, wide(eights, n), old, &type)); break;
    case 7: EITHER(create_resized, (old, 8 * step, 8 * length, &type), (old, 8 * step, 8 * length, &type)); break;
    case 8: MPI_Type_dup(old, &type); break;
    case 9: type = array(0, old); break;
    case 10: type = array(1, old); break;
    default:
        for (int i = 0; i < n; i++) parts[i] = between(0, 1) ? old : make(depth - 1);
        EITHER(create_struct, (n, lengths, bytes, parts, &type), (n, wide(lengths, n), wide(eights, n), parts, &type));
        for (int i = 0; i < n; i++)
            if (parts[i] != old) release(parts[i]);
    }
    release(old);
    return type;
}

/* More levels than a regular layout has room for. */
static MPI_Datatype deep(void) {
    MPI_Datatype type = MPI_SHORT, old;
    for (int level = 0; level < 11; level++) {
        MPI_Type_create_hvector(2, 1, 6 + 14 * level, old = type, &type);
        release(old);
    }
    return type;
}

static int fits(MPI_Datatype type, int count) {
    MPI_Aint lb, extent, true_lb, true_extent;
    int size;
    MPI_Type_get_extent(type, &lb, &extent);
    MPI_Type_get_true_extent(type, &true_lb, &true_extent);
    MPI_Type_size(type, &size);
    return size == 0 || (count * size <= ROOM && labs(true_lb) + true_extent + count * labs(extent) < MIDDLE);
}

int main(int argc, char **argv) {
    static char pattern[ROOM], expected[ROOM], got[ROOM];
    char *base;
    int me, ranks, compared = 0;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int right = (me + 1) % ranks;
    MPI_Win_allocate(2 * ROOM, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CHECK(on_farside(win));
    for (int i = 0; i < ROOM; i++) base[i] = pattern[i] = rand_r(&seed);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_lock_all(0, win);
    for (int i = 0; i < TYPES; i++) {
        seed = me * TYPES + i;
        MPI_Datatype type = i == 0 ? deep() : make(between(1, 3));
        int count = between(1, 2), size = 0;
        MPI_Type_commit(&type);
        if (fits(type, count)) {
            MPI_Pack(pattern + MIDDLE, count, type, expected, ROOM, &size, MPI_COMM_SELF);
            MPI_Get(got, size, MPI_PACKED, right, MIDDLE, count, type, win);
            MPI_Put(pattern + MIDDLE, count, type, right, ROOM, size, MPI_PACKED, win);
            MPI_Win_flush(right, win);
            int target_differs = memcmp(got, expected, size);
            MPI_Get(got, size, MPI_BYTE, right, ROOM, size, MPI_BYTE, win);
            MPI_Win_flush(right, win);
            if (target_differs || memcmp(got, expected, size)) fprintf(stderr, "seed %d\n", me * TYPES + i);
            CHECK(!target_differs && memcmp(got, expected, size) == 0);
            compared += size > 0;
        }
        MPI_Type_free(&type);
    }
    MPI_Win_unlock_all(win);
    CHECK(compared > TYPES / 2);
    MPI_Win_free(&win);
    MPI_Finalize();
    printf("ok\n");
    return 0;
}
