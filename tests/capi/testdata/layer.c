/* The library of layer.h. With -DEAGER its constructor starts OpenSHMEM. */
#include "layer.h"

#include "check.h"

#ifdef EAGER
__attribute__((constructor)) static void start(void) { shmem_init(); }
#endif

static void exchange(struct variables *v) {
    long *flag = shmem_calloc(1, sizeof *flag), mine = 100 + me;
    shmem_long_p(&v->word, me + 1, right);
    shmem_fence();
    shmem_long_p(flag, 1, right);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
    CHECK(v->word == left + 1);
    shmem_barrier_all();

    shmem_long_put_signal(&v->word, &mine, 1, &v->signal, 1, SHMEM_SIGNAL_ADD, right);
    shmem_signal_wait_until(&v->signal, SHMEM_CMP_EQ, 1);
    CHECK(v->word == 100 + left);
    shmem_long_atomic_inc(&v->sum, 0);
    shmem_barrier_all();

    shmem_set_lock(&v->lock);
    shmem_long_p(&v->sum, shmem_long_g(&v->sum, 0) + 1, 0);
    shmem_clear_lock(&v->lock);
    shmem_barrier_all();
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &v->total, &v->sum, 1);
    CHECK(v->total == 2 * npes && shmem_ptr(&v->word, me) == &v->word);
}

static int least(int mine) {
    static int *words;
    if (!words) words = shmem_calloc(2, sizeof *words);
    words[0] = mine;
    shmem_int_min_reduce(SHMEM_TEAM_WORLD, &words[1], &words[0], 1);
    return words[1];
}

static int finish(void) {
#ifdef EAGER
    shmem_finalize();
#endif
    return end();
}

const struct layer layer = {begin, exchange, least, finish};
