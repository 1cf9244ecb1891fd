/* Go gives a thread a signal stack on its first call into Go, so a thread without one has made none. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <signal.h>

#include "check.h"

static long global[8], *heap;
static uint64_t flag;
static shmem_ctx_t ctx;

static int has_called_go(void) {
    stack_t stack;
    return sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE);
}

static void *work(void *memory) {
    long *word = memory, mine[4] = {0};
    shmem_p(word, 1, right);
    shmem_put(ctx, word + 1, mine, 4, right);
    shmem_iput(word + 1, mine, 2, 1, 2, right);
    shmem_fence();
    shmem_get_nbi(mine, word, 4, right);
    shmem_atomic_fetch_add_nbi(ctx, mine, word, 1, right);
    shmem_put_signal(word + 5, mine, 1, &flag, 1, SHMEM_SIGNAL_ADD, right);
    shmem_ctx_quiet(ctx);
    shmem_quiet();
    shmem_wait_until(word + 7, SHMEM_CMP_EQ, 0);
    CHECK(shmem_atomic_compare_swap(word, 2, 3, right) == 2 && shmem_g(word, right) == 3);
    CHECK(!has_called_go());
    shmem_team_n_pes(SHMEM_TEAM_WORLD);
    CHECK(has_called_go());
    return NULL;
}

/* The last PE to come to a collective stays in C, unless another has gone to sleep by then. */
static void *sum(void *in_c) {
    static double in = 1, out;
    shmem_double_sum_reduce(SHMEM_TEAM_WORLD, &out, &in, 1);
    CHECK(out == npes);
    *(long *)in_c += !has_called_go();
    return NULL;
}

static void sum_in_c(void) {
    static long in_c, total;
    pthread_t thread;
    for (int tries = 0; total == 0; tries++) {
        CHECK(tries < 1000 && pthread_create(&thread, NULL, sum, &in_c) == 0 && pthread_join(thread, NULL) == 0);
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &total, &in_c, 1);
    }
}

int main(void) {
    pthread_t thread;
    begin();
    heap = shmem_calloc(8, sizeof *heap);
    CHECK(shmem_ctx_create(0, &ctx) == 0 && shmem_g(heap, right) == 0);
    CHECK(pthread_create(&thread, NULL, work, heap) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(pthread_create(&thread, NULL, work, global) == 0 && pthread_join(thread, NULL) == 0);
    sum_in_c();
    return end();
}
