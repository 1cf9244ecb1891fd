/* A program of the 1990s, in C99 without generic names: start_pes, active sets, and no finalize. */
#include <mpp/shmem.h>

#include "check.h"

static long sync[_SHMEM_REDUCE_SYNC_SIZE], last;

#define OLD_AMOS(NAME, T)                                       \
    {                                                           \
        static T w;                                             \
        shmem_##NAME##_set(&w, 1, right);                       \
        shmem_fence();                                          \
        shmem_##NAME##_inc(&w, right);                          \
        shmem_##NAME##_add(&w, 2, right);                       \
        shmem_quiet();                                          \
        CHECK(shmem_##NAME##_finc(&w, right) == 4);             \
        CHECK(shmem_##NAME##_fadd(&w, 2, right) == 5);          \
        CHECK(shmem_##NAME##_cswap(&w, 7, 8, right) == 7);      \
        CHECK(shmem_##NAME##_swap(&w, 9, right) == 8);          \
        CHECK(shmem_##NAME##_fetch(&w, right) == 9);            \
    }

static void test_atomics(void) {
    static long word;
    static double real;
    AMO_TYPES(OLD_AMOS)
    CHECK(shmem_double_swap(&real, 0.5, right) == 0 && shmem_double_fetch(&real, right) == 0.5);
    CHECK(shmem_swap(&word, 3, right) == 0);
    shmem_wait(&word, 0);
    shmem_wait_until(&word, _SHMEM_CMP_EQ, 3);
}

/* The even and the odd PEs work side by side, and neither hears of the other's set. */
#define SET me % 2, 1, size
#define MOVES(BITS)                                                                              \
    {                                                                                            \
        static int##BITS##_t src[16], dst[16];                                                   \
        for (int i = 0; i < 16; i++) src[i] = 100 * me + i, dst[i] = -1;                         \
        shmem_barrier(SET, sync);                                                                \
        shmem_broadcast##BITS(dst, src, 1, size - 1, SET, sync);                                 \
        CHECK(dst[0] == (me == top ? -1 : 100 * top) && dst[1] == -1);                           \
        shmem_fcollect##BITS(dst, src, 2, SET, sync);                                            \
        CHECK(dst[2 * size - 1] == 100 * top + 1);                                               \
        shmem_collect##BITS(dst, src, me == top ? 3 : 1, SET, sync);                             \
        CHECK(dst[size + 1] == 100 * top + 2);                                                   \
        shmem_alltoall##BITS(dst, src, 1, SET, sync);                                            \
        CHECK(dst[size - 1] == 100 * top + me / 2);                                              \
        shmem_alltoalls##BITS(dst, src, 2, 3, 1, SET, sync);                                     \
        CHECK(dst[2 * (size - 1)] == 100 * top + 3 * (me / 2));                                  \
    }
#define TO_ALL(NAME, T, OP, value, want)                          \
    {                                                             \
        static T src, dst, work[_SHMEM_REDUCE_MIN_WRKDATA_SIZE];  \
        src = (value);                                            \
        shmem_##NAME##_##OP##_to_all(&dst, &src, 1, SET, work, sync); \
        CHECK(dst == (want));                                     \
    }
#define NUMBERS(NAME, T) TO_ALL(NAME, T, sum, 3, 3 * size) TO_ALL(NAME, T, prod, 2, 1 << size)
#define REALS(NAME, T) NUMBERS(NAME, T) TO_ALL(NAME, T, max, me, top) TO_ALL(NAME, T, min, -me, -top)
#define INTEGERS(NAME, T) \
    REALS(NAME, T) TO_ALL(NAME, T, or, 1 << me / 2, (1 << size) - 1) TO_ALL(NAME, T, and, me == top ? 6 : 7, 6) TO_ALL(NAME, T, xor, 1, size % 2)

static void test_active_sets(void) {
    int size = (npes + 1 - me % 2) / 2, top = me % 2 + 2 * (size - 1);
    MOVES(32) MOVES(64)
    INTEGERS(short, short) INTEGERS(int, int) INTEGERS(long, long) INTEGERS(longlong, long long)
    REALS(float, float) REALS(double, double) REALS(longdouble, long double)
    NUMBERS(complexf, float _Complex) NUMBERS(complexd, double _Complex)
    shmem_sync(SET, sync);
    CHECK(sync[0] == _SHMEM_SYNC_VALUE);
}

static void after_finalize(void) {
    if (last == 1) puts("ok");
}

int main(void) {
    atexit(after_finalize);
    start_pes(0);
    me = _my_pe(), npes = _num_pes(), right = (me + 1) % npes, left = 0;
    test_atomics();
    test_active_sets();
    shfree(shrealloc(shmalloc(8), 16));
    shfree(shmemalign(128, 8));
    shmem_udcflush();
    shmem_long_p(&last, 1, right);
    return 0;
}
