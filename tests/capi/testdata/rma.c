/* Puts, gets and signals: typed, sized and generic, with and without a context, on the heap and on globals. */
#include "check.h"

enum { N = 64 };
static shmem_ctx_t ctx;
static uint64_t flag;
static long double globals[2 * N];

#define EACH(i, n) for (int i = 0; i < (n); i++)

/* Each way of putting fills its own part of remote, with the same values at every call. */
#define TYPED(NAME, T)                                                                                     \
    static void test_##NAME(void *memory) {                                                                \
        T *remote = memory, mine[N], got[N] = {0};                                                         \
        EACH(i, N) mine[i] = me + i + 1, remote[i] = 0;                                                    \
        flag = 0;                                                                                          \
        shmem_barrier_all();                                                                               \
        shmem_##NAME##_p(remote, mine[0], right);                                                          \
        shmem_ctx_##NAME##_p(ctx, remote + 1, mine[1], right);                                             \
        shmem_p(remote + 2, mine[2], right);                                                               \
        shmem_p(ctx, remote + 3, mine[3], right);                                                          \
        shmem_##NAME##_put(remote + 4, mine + 4, 2, right);                                                \
        shmem_put(ctx, remote + 6, mine + 6, 2, right);                                                    \
        shmem_put_nbi(remote + 8, mine + 8, 2, right);                                                     \
        shmem_ctx_##NAME##_put_nbi(ctx, remote + 10, mine + 10, 2, right);                                 \
        shmem_##NAME##_iput(remote + 12, mine + 12, 2, 2, 2, right);                                       \
        shmem_iput(ctx, remote + 13, mine + 13, 2, 2, 2, right);                                           \
        shmem_ibput(remote + 16, mine + 16, 4, 4, 2, 2, right);                                            \
        shmem_ctx_##NAME##_ibput(ctx, remote + 18, mine + 18, 4, 4, 2, 2, right);                          \
        shmem_##NAME##_put_signal(remote + 24, mine + 24, 2, &flag, 1, SHMEM_SIGNAL_ADD, right);           \
        shmem_put_signal_nbi(ctx, remote + 26, mine + 26, 2, &flag, 2, SHMEM_SIGNAL_ADD, right);           \
        CHECK(shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, 3) == 3);                                       \
        for (int i = 24; i < 28; i++) CHECK(remote[i] == (T)(left + i + 1));                               \
        shmem_ctx_quiet(ctx);                                                                              \
        shmem_barrier_all();                                                                               \
        EACH(i, N) CHECK(remote[i] == (T)(i < 28 ? left + i + 1 : 0));                                     \
                                                                                                           \
        got[0] = shmem_##NAME##_g(remote, right);                                                          \
        got[1] = shmem_g(ctx, (const T *)remote + 1, right);                                               \
        shmem_get(got + 2, remote + 2, 2, right);                                                          \
        shmem_ctx_##NAME##_get(ctx, got + 4, remote + 4, 2, right);                                        \
        shmem_##NAME##_get_nbi(got + 6, remote + 6, 2, right);                                             \
        shmem_get_nbi(ctx, got + 8, remote + 8, 2, right);                                                 \
        shmem_ibget(got + 10, remote + 10, 2, 2, 2, 3, right);                                             \
        shmem_##NAME##_iget(got + 32, remote, 3, 2, 4, right);                                             \
        shmem_pe_quiet(&right, 1);                                                                         \
        shmem_ctx_pe_quiet(ctx, &right, 1);                                                                \
        EACH(i, 32) CHECK(got[i] == (i < 16 ? mine[i] : 0));                                               \
        EACH(i, 16) CHECK(got[32 + i] == (i % 3 == 0 && i < 12 ? mine[i / 3 * 2] : 0));                    \
        shmem_barrier_all();                                                                               \
    }
RMA_TYPES(TYPED)

#define SIZED(BITS)                                                                                        \
    static void test_##BITS(void *memory) {                                                                \
        enum { S = BITS / 8 };                                                                             \
        char *remote = memory, mine[12 * S], got[12 * S] = {0};                                            \
        EACH(i, 12 * S) mine[i] = me + i + 1, remote[i] = 0;                                               \
        shmem_barrier_all();                                                                               \
        shmem_put##BITS(remote, mine, 2, right);                                                           \
        shmem_ctx_put##BITS##_nbi(ctx, remote + 2 * S, mine + 2 * S, 1, right);                            \
        shmem_iput##BITS(remote + 3 * S, mine + 3 * S, 3, 3, 2, right);                                    \
        shmem_ibput##BITS(remote + 4 * S, mine + 4 * S, 3, 3, 2, 2, right);                                \
        shmem_put##BITS##_signal(remote + 9 * S, mine + 9 * S, 1, &flag, BITS, SHMEM_SIGNAL_SET, right);   \
        shmem_ctx_quiet(ctx);                                                                              \
        shmem_barrier_all();                                                                               \
        CHECK(shmem_signal_fetch(&flag) == BITS);                                                          \
        EACH(i, 12 * S) CHECK(remote[i] == (char)(i < 10 * S ? left + i + 1 : 0));                         \
        shmem_get##BITS(got, remote, 2, right);                                                            \
        shmem_get##BITS##_nbi(got + 2 * S, remote + 2 * S, 1, right);                                      \
        shmem_iget##BITS(got + 3 * S, remote + 3 * S, 3, 3, 2, right);                                     \
        shmem_ctx_ibget##BITS(ctx, got + 4 * S, remote + 4 * S, 3, 3, 2, 2, right);                        \
        shmem_barrier_all();                                                                               \
        EACH(i, 12 * S) CHECK(got[i] == (i < 9 * S ? mine[i] : 0));                                        \
    }
SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128)

static void test_backwards(void *memory) {
    int *remote = memory, mine[] = {1, 2, 3}, got[3];
    shmem_int_iput(remote + 2, mine, -1, 1, 3, right);
    shmem_barrier_all();
    CHECK(remote[0] == 3 && remote[1] == 2 && remote[2] == 1);
    shmem_int_iget(got, remote, 1, 0, 3, right);
    CHECK(got[0] == 3 && got[2] == 3);
    shmem_barrier_all();
}

static void test_large(void) {
    enum { BYTES = 3 << 20 };
    char *remote = shmem_malloc(BYTES), *mine = malloc(BYTES), *got = malloc(BYTES);
    EACH(i, BYTES) mine[i] = i % 251 + me;
    shmem_putmem_nbi(remote, mine, BYTES, right);
    shmem_fence();
    shmem_signal_set(&flag, 1000, right);
    shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, 1000);
    EACH(i, BYTES) CHECK(remote[i] == (char)(i % 251 + left));
    shmem_barrier_all();
    shmem_getmem(got, remote, BYTES, right);
    CHECK(memcmp(got, mine, BYTES) == 0);
    shmem_free(remote);
    free(mine);
    free(got);
}

static void test_session(void) {
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &(shmem_ctx_session_config_t){100}, SHMEM_CTX_SESSION_TOTAL_OPS);
    EACH(i, 100) shmem_signal_add(ctx, &flag, 1, right);
    shmem_ctx_session_stop(ctx);
    CHECK(shmem_signal_wait_until(&flag, SHMEM_CMP_GE, 1100) == 1100);
}

int main(void) {
    begin();
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    void *places[] = {shmem_malloc(sizeof globals), globals};
    EACH(p, 2) {
#define RUN(NAME, T) test_##NAME(places[p]);
        RMA_TYPES(RUN) RUN(8, ) RUN(16, ) RUN(32, ) RUN(64, ) RUN(128, ) RUN(backwards, )
    }
    test_large();
    test_session();
    shmem_putmem(NULL, NULL, 0, right);
    shmem_getmem(NULL, NULL, 0, right);
    shmem_ctx_destroy(ctx);
    return end();
}
