/* Every atomic operation on every type, between guard words, and then under contention. */
#include "check.h"

static shmem_ctx_t ctx;

#define TEST(KIND, NAME, T, ...)                                    \
    static void KIND##_##NAME(void) {                               \
        static T words[3] = {77, 0, 77};                            \
        T *w = words + 1, old = 0;                                  \
        __VA_ARGS__;                                                \
        shmem_barrier_all();                                        \
        CHECK(words[0] == 77 && words[2] == 77);                    \
    }
#define LATER(call, want) call, shmem_quiet(), shmem_ctx_quiet(ctx); CHECK(old == (want))

#define EXTENDED(NAME, T) TEST(extended, NAME, T,                                   \
    shmem_##NAME##_atomic_set(w, (T)-1.5f == -1.5f ? (T)-1.5f : 3, right); shmem_quiet(); \
    CHECK(shmem_##NAME##_atomic_swap(w, 4, right) == ((T)-1.5f == -1.5f ? (T)-1.5f : 3)); \
    CHECK(shmem_atomic_swap(ctx, w, (T)5, right) == 4);                             \
    CHECK(shmem_atomic_fetch(w, right) == 5);                                       \
    LATER(shmem_##NAME##_atomic_swap_nbi(&old, w, 6, right), 5);                    \
    LATER(shmem_atomic_fetch_nbi(ctx, &old, w, right), 6))
AMO_TYPES(EXTENDED) EXTENDED(float, float) EXTENDED(double, double)

#define STANDARD(NAME, T) TEST(standard, NAME, T,                                   \
    shmem_##NAME##_atomic_add(w, (T)-3, right); shmem_quiet();                      \
    shmem_atomic_inc(ctx, w, right); shmem_ctx_quiet(ctx);                          \
    CHECK(shmem_##NAME##_atomic_fetch_inc(w, right) == (T)-2);                      \
    CHECK(shmem_atomic_fetch_add(w, (T)11, right) == (T)-1);                        \
    CHECK(shmem_##NAME##_atomic_compare_swap(w, 9, 1, right) == 10);                \
    CHECK(shmem_ctx_##NAME##_atomic_compare_swap(ctx, w, 10, 20, right) == 10);     \
    LATER(shmem_atomic_compare_swap_nbi(&old, w, (T)20, (T)30, right), 20);         \
    LATER(shmem_ctx_##NAME##_atomic_fetch_inc_nbi(ctx, &old, w, right), 30);        \
    LATER(shmem_atomic_fetch_add_nbi(&old, w, (T)9, right), 31);                    \
    CHECK(shmem_atomic_fetch(w, right) == 40))
AMO_TYPES(STANDARD)

#define BITWISE(NAME, T) TEST(bitwise, NAME, T,                                     \
    shmem_##NAME##_atomic_or(w, 0x0f, right); shmem_quiet();                        \
    shmem_atomic_and(ctx, w, (T)0x3c, right); shmem_ctx_quiet(ctx);                 \
    shmem_atomic_xor(w, (T)0x14, right); shmem_quiet();                             \
    CHECK(shmem_##NAME##_atomic_fetch_or(w, 0x09, right) == 0x18);                  \
    CHECK(shmem_atomic_fetch_and(w, (T)0x13, right) == 0x19);                       \
    CHECK(shmem_ctx_##NAME##_atomic_fetch_xor(ctx, w, 0x03, right) == 0x11);        \
    LATER(shmem_atomic_fetch_or_nbi(&old, w, (T)0x06, right), 0x12);                \
    LATER(shmem_##NAME##_atomic_fetch_and_nbi(&old, w, 0x0f, right), 0x16);         \
    LATER(shmem_atomic_fetch_xor_nbi(ctx, &old, w, (T)0x05, right), 0x06);          \
    CHECK(shmem_atomic_fetch(w, right) == 0x03))
BITWISE_AMO_TYPES(BITWISE)

static void contend(long *word) {
    enum { ROUNDS = 200 };
    long sum = 0, all, n = (long)ROUNDS * npes;
    for (int i = 0; i < ROUNDS; i++) sum += shmem_atomic_fetch_inc(word, 0);
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &all, &sum, 1);
    CHECK(all == n * (n - 1) / 2);
}

int main(void) {
    static long global;
    begin();
    CHECK(shmem_ctx_create(0, &ctx) == 0);
#define RUN(NAME, T) extended_##NAME(), standard_##NAME();
#define RUN_BITWISE(NAME, T) bitwise_##NAME();
    AMO_TYPES(RUN) BITWISE_AMO_TYPES(RUN_BITWISE)
    extended_float();
    extended_double();
    contend(&global);
    contend(shmem_calloc(1, sizeof(long)));
    long *hinted = shmem_malloc_with_hints(sizeof(long), SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE);
    *hinted = 0;
    shmem_barrier_all();
    contend(hinted);
    return end();
}
