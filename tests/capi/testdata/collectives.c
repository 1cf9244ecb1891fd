/* Team collectives and reductions on every type, and the counted ones of shmemx.h. */
#include <complex.h>
#include <float.h>
#include <shmemx.h>

#include "check.h"

enum { MAX_PES = 5 };
static const shmem_team_t world = SHMEM_TEAM_WORLD;
static void *from, *to;

#define EACH(i, n) for (int i = 0; i < (n); i++)

#define MOVES(NAME, T)                                                               \
    static void moves_##NAME(void) {                                                 \
        T *src = from, *dst = to;                                                    \
        EACH(i, 4 * npes) src[i] = 20 * me + i;                                      \
        CHECK(shmem_##NAME##_broadcast(world, dst, src, 2, npes - 1) == 0);          \
        EACH(i, 2) CHECK(dst[i] == (T)(20 * (npes - 1) + i));                        \
        CHECK(shmem_fcollect(world, dst, src, 2) == 0);                              \
        EACH(i, 2 * npes) CHECK(dst[i] == (T)(20 * (i / 2) + i % 2));                \
        CHECK(shmem_collect(world, dst, src, me) == 0);                              \
        EACH(pe, npes) EACH(i, pe) CHECK(dst[pe * (pe - 1) / 2 + i] == (T)(20 * pe + i)); \
        CHECK(shmem_alltoall(world, dst, src, 2) == 0);                              \
        EACH(i, 2 * npes) CHECK(dst[i] == (T)(20 * (i / 2) + 2 * me + i % 2));       \
        EACH(i, 6 * npes) dst[i] = 127;                                              \
        CHECK(shmem_alltoalls(world, dst, src, 3, 2, 2) == 0);                       \
        EACH(i, 6 * npes) CHECK(dst[i] == (T)(i % 3 ? 127 : 20 * (i / 6) + 2 * (2 * me + i / 3 % 2))); \
    }
RMA_TYPES(MOVES)

/* FOLD checks a routine against a loop over the first count PEs. a is the result so far, and b the next PE's value. */
#define FOLD(T, routine, count, value, step)                     \
    {                                                            \
        T *src = from, *dst = to;                                \
        int pe = me;                                             \
        EACH(i, 3) src[i] = (value);                             \
        CHECK(routine(world, dst, src, 3) == 0);                 \
        EACH(i, 3) {                                             \
            T a = 0;                                             \
            for (pe = 0; pe < (count); pe++) {                   \
                T b = (value);                                   \
                a = pe == 0 ? b : (step);                        \
            }                                                    \
            CHECK(dst[i] == a);                                  \
        }                                                        \
    }
#define ARITHMETIC(NAME, T, value)                               \
    FOLD(T, shmem_##NAME##_sum_reduce, npes, value, a + b)       \
    FOLD(T, shmem_prod_reduce, npes, value, a * b)               \
    FOLD(T, shmem_sum_inscan, me + 1, value, a + b)              \
    FOLD(T, shmem_##NAME##_sum_exscan, me, value, a + b)
#define REAL(NAME, T)                                                        \
    static void real_##NAME(void) {                                          \
        ARITHMETIC(NAME, T, (T)(pe % 2 + i))                                 \
        FOLD(T, shmem_max_reduce, npes, (T)(pe - i), a > b ? a : b)          \
        FOLD(T, shmem_##NAME##_min_reduce, npes, (T)(pe - i), a < b ? a : b) \
    }
RMA_TYPES(REAL)

#define BITWISE(NAME, T)                                                     \
    static void bitwise_##NAME(void) {                                       \
        FOLD(T, shmem_and_reduce, npes, (T)(5 * pe + i + 3), a & b)          \
        FOLD(T, shmem_##NAME##_or_reduce, npes, (T)(5 * pe + i + 3), a | b)  \
        FOLD(T, shmem_xor_reduce, npes, (T)(5 * pe + i + 3), a ^ b)          \
    }
INTEGER_TYPES(BITWISE)

static void test_wide_numbers(void) {
    ARITHMETIC(complexf, float complex, pe + 1 + i * I)
    ARITHMETIC(complexd, double complex, pe + 1 + i * I)
    FOLD(long double, shmem_sum_reduce, npes, pe == 0 ? 1 : LDBL_EPSILON * i, a + b)
}

static void test_long_reduction_in_place(void) {
    enum { N = 40000 };
    long double *v = shmem_malloc(N * sizeof *v);
    EACH(i, N) v[i] = i + me;
    shmem_sum_reduce(world, v, v, N);
    EACH(i, N) CHECK(v[i] == (long double)i * npes + npes * (npes - 1) / 2);
    shmem_free(v);
}

static void test_counters(void) {
    static long counter;
    int *src = from, *dst = to;
    EACH(pe, npes) src[pe] = 100 * me + pe;
    shmem_barrier_all();
    shmemx_alltoall_global_nb(dst, src, sizeof *src, &counter);
    shmem_wait_until(&counter, SHMEM_CMP_EQ, npes);
    EACH(pe, npes) CHECK(dst[pe] == 100 * pe + me);
    shmem_barrier_all();
    if (me == 0) CHECK(shmemx_broadcast_counter_nb(world, to, "hello", 6, &counter) == 0);
    shmem_wait_until(&counter, SHMEM_CMP_EQ, npes + 1);
    CHECK(strcmp(to, "hello") == 0);
    shmem_barrier_all();
}

int main(void) {
    begin();
    CHECK(npes <= MAX_PES);
    from = shmem_calloc(8 * MAX_PES, sizeof(long double));
    to = shmem_calloc(8 * MAX_PES, sizeof(long double));
#define RUN(NAME, T) moves_##NAME(), real_##NAME();
#define RUN_BITWISE(NAME, T) bitwise_##NAME();
    RMA_TYPES(RUN) INTEGER_TYPES(RUN_BITWISE)
    test_wide_numbers();
    test_long_reduction_in_place();
    test_counters();
    CHECK(shmem_broadcastmem(world, to, me == 0 ? "abc" : "xyz", 4, 0) == 0 && strcmp(to, "abc") == 0);
    char anywhere[MAX_PES];
    CHECK(shmem_collectmem(world, anywhere, &(char){me}, 1) == 0 && anywhere[npes - 1] == npes - 1);
    CHECK(shmem_collectmem(world, NULL, NULL, 0) == 0 && shmem_alltoallsmem(world, NULL, NULL, 1, 1, 0) == 0);
    CHECK(shmem_int_sum_reduce(SHMEM_TEAM_INVALID, to, from, 1) != 0);
    return end();
}
