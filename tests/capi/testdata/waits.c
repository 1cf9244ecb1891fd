/* Point-to-point synchronization and locks. */
#define _DEFAULT_SOURCE
#include <unistd.h>

#include "check.h"

#define TYPED(NAME, T)                                                                            \
    static void test_##NAME(void) {                                                               \
        static T v[4];                                                                            \
        const T mine[4] = {5, 7, 5, (T)-1}, others[4] = {0, 7, 0, 0};                             \
        const int skip_odd[4] = {0, 1, 0, 2}, skip_all[4] = {1, 1, 1, 1};                         \
        size_t at[4];                                                                             \
        shmem_put(v, mine, 4, right);                                                             \
        shmem_##NAME##_wait_until_all_vector(v, 4, NULL, SHMEM_CMP_EQ, mine);                     \
        shmem_wait_until(v, SHMEM_CMP_GT, (T)4);                                                  \
        shmem_##NAME##_wait(v, 0);                                                                \
        for (T x = 4; x <= 6; x++) {                                                              \
            CHECK(shmem_test(v, SHMEM_CMP_EQ, x) == (5 == x) && shmem_test(v, SHMEM_CMP_NE, x) == (5 != x)); \
            CHECK(shmem_test(v, SHMEM_CMP_GT, x) == (5 > x) && shmem_test(v, SHMEM_CMP_GE, x) == (5 >= x));  \
            CHECK(shmem_test(v, SHMEM_CMP_LT, x) == (5 < x) && shmem_test(v, SHMEM_CMP_LE, x) == (5 <= x));  \
        }                                                                                         \
        CHECK(shmem_##NAME##_test(v + 3, SHMEM_CMP_LT, 1) == (mine[3] < 1));                      \
        shmem_wait_until_all(v, 4, skip_odd, SHMEM_CMP_EQ, (T)5);                                 \
        CHECK(shmem_test_all(v, 4, skip_odd, SHMEM_CMP_EQ, (T)5) && !shmem_test_all(v, 4, NULL, SHMEM_CMP_EQ, (T)5)); \
        CHECK(shmem_test_all_vector(v, 4, skip_all, SHMEM_CMP_EQ, others));                       \
        CHECK(shmem_wait_until_any(v, 4, NULL, SHMEM_CMP_EQ, (T)7) == 1);                         \
        CHECK(shmem_wait_until_any(v, 4, skip_all, SHMEM_CMP_EQ, (T)7) == SIZE_MAX);              \
        CHECK(shmem_wait_until_any_vector(v, 4, NULL, SHMEM_CMP_EQ, others) == 1);                \
        CHECK(shmem_test_any(v, 4, skip_odd, SHMEM_CMP_EQ, (T)7) == SIZE_MAX);                    \
        CHECK(shmem_test_any_vector(v, 0, NULL, SHMEM_CMP_EQ, mine) == SIZE_MAX);                 \
        CHECK(shmem_wait_until_some(v, 4, at, NULL, SHMEM_CMP_EQ, (T)5) == 2 && at[0] + at[1] == 2 && at[0] != 1); \
        CHECK(shmem_wait_until_some_vector(v, 4, at, skip_all, SHMEM_CMP_EQ, mine) == 0);         \
        CHECK(shmem_test_some(v, 4, at, NULL, SHMEM_CMP_EQ, (T)6) == 0);                          \
        CHECK(shmem_test_some_vector(v, 4, at, NULL, SHMEM_CMP_EQ, others) == 1 && at[0] == 1);   \
    }
WAIT_TYPES(TYPED)

/* Two sets are polled in turn, which would starve an entry of a shared rotating cursor. */
static void test_fairness(void) {
    static int a[2], b[2];
    int seen_a = 0, seen_b = 0;
    for (int i = 0; i < 200; i++) {
        seen_a |= 1 << shmem_wait_until_any(a, 2, NULL, SHMEM_CMP_EQ, 0);
        seen_b |= 1 << shmem_test_any(b, 2, NULL, SHMEM_CMP_EQ, 0);
    }
    CHECK(seen_a == 3 && seen_b == 3);
}

/* PE 0 dawdles so that the others are asleep when it writes. */
static void test_waking(long *word) {
    for (long round = 1; round <= 3; round++) {
        if (me == 0) usleep(5000);
        for (int pe = 0; me == 0 && pe < npes; pe++) {
            if (round == 1) shmem_p(word, round, pe);
            if (round == 2) shmem_put(word, &round, 1, pe);
            if (round == 3) shmem_atomic_inc(word, pe);
        }
        shmem_wait_until(word, SHMEM_CMP_EQ, round);
        shmem_barrier_all();
    }
}

static void test_locks(void) {
    static long lock, count;
    for (int i = 0; i < 30; i++) {
        if (i % 2 == 0 || shmem_test_lock(&lock) != 0) shmem_set_lock(&lock);
        shmem_p(&count, shmem_g(&count, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(shmem_g(&count, 0) == 30 * npes);
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    CHECK(me == 0 || shmem_test_lock(&lock) == 1);
    shmem_barrier_all();
    if (me == 0) shmem_clear_lock(&lock);
}

int main(void) {
    static long global;
    begin();
#define RUN(NAME, T) test_##NAME();
    WAIT_TYPES(RUN)
    test_fairness();
    test_waking(&global);
    test_waking(shmem_calloc(1, sizeof(long)));
    test_locks();
    return end();
}
