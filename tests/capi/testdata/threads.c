/* Threads that the library has never seen share the default context and a lock, and have their own contexts and teams. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 25 };
static long lock, guarded, counted, slots[THREADS], sums[THREADS];
static shmem_team_t teams[THREADS];

static void *work(void *arg) {
    long id = (long)arg;
    shmem_ctx_t ctx;
    CHECK(shmem_team_create_ctx(teams[id], SHMEM_CTX_PRIVATE, &ctx) == 0);
    for (long i = 1; i <= ROUNDS; i++) {
        shmem_atomic_inc(&counted, right);
        shmem_atomic_set(ctx, &slots[id], i, right);
        shmem_wait_until(&slots[id], SHMEM_CMP_GE, i);
        shmem_set_lock(&lock);
        shmem_p(&guarded, shmem_g(&guarded, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_ctx_destroy(ctx);
    CHECK(shmem_sum_reduce(teams[id], &sums[id], &id, 1) == 0 && sums[id] == id * npes);
    shmem_atomic_inc(&counted, right); /* the main thread's barrier completes this */
    return NULL;
}

int main(void) {
    int provided, queried;
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
    shmem_query_thread(&queried);
    CHECK(queried == provided);
    begin();
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &teams[i]) == 0);
    for (long i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    shmem_barrier_all();
    CHECK(counted == THREADS * (ROUNDS + 1) && shmem_g(&guarded, 0) == THREADS * ROUNDS * npes);
    shmem_finalize();
    return end();
}
