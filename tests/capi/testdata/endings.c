/* PE 1 ends the job in the way that the argument names, while PE 0 waits and the others compute. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static long word, sync_array[SHMEM_SYNC_SIZE];
static const long constant = 1;

static void handler(void) {
    shmem_finalize();
    printf("handler;");
}

#define WHEN(name) if (strcmp(how, name) == 0)

static void misbehave(const char *how, char *heap, shmem_team_t dead_team, shmem_ctx_t dead_ctx) {
    long local = 0;
    WHEN("exit0") atexit(handler), shmem_global_exit(0);
    WHEN("exit7") atexit(handler), shmem_global_exit(7);
    WHEN("return") exit(0);
    WHEN("polled") exit(0);
    WHEN("crash") *(volatile int *)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    WHEN("pe") shmem_long_p(&word, 1, npes);
    WHEN("negative-pe") shmem_long_atomic_inc(&word, -1);
    WHEN("stack") shmem_long_put(&local, &word, 1, 0);
    WHEN("constant") shmem_long_p((long *)&constant, 1, 0);
    WHEN("overrun") shmem_getmem(&local, heap, 1L << 40, 0);
    WHEN("overflow") shmem_long_put((long *)heap, &local, SIZE_MAX / 8 + 2, 0);
    WHEN("stride") shmem_long_iput((long *)heap, &local, PTRDIFF_MAX, 1, 3, 0);
    WHEN("null") shmem_putmem(heap, NULL, 8, 0);
    WHEN("misaligned") shmem_long_atomic_add((long *)(heap + 4), 1, 0);
    WHEN("cmp") shmem_long_wait_until(&word, 99, 0);
    WHEN("wait-stack") shmem_long_wait_until(&local, SHMEM_CMP_EQ, 1);
    WHEN("signal") shmem_putmem_signal(heap, heap, 8, (uint64_t *)&word, 1, 99, 0);
    WHEN("invalid-ctx") shmem_ctx_long_p(SHMEM_CTX_INVALID, &word, 1, 0);
    WHEN("dead-ctx") shmem_ctx_long_p(dead_ctx, &word, 1, 0);
    WHEN("dead-team") shmem_team_sync(dead_team);
    WHEN("world") shmem_team_destroy(SHMEM_TEAM_WORLD);
    WHEN("set") shmem_barrier(0, 1, npes, sync_array);
    WHEN("outsider") shmem_barrier(0, 0, 1, sync_array);
    WHEN("root") shmem_broadcastmem(SHMEM_TEAM_WORLD, heap, heap, 8, npes);
    WHEN("count") shmem_long_sum_to_all(&word, &word, -1, 1, 0, 1, &word, sync_array);
    WHEN("unmapped") shmem_long_sum_to_all(&word, mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 1, 0, 1, &word, sync_array);
    WHEN("unlock") shmem_clear_lock(&word);
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "";
    WHEN("early") shmem_quiet();
    begin();
    char *heap = shmem_malloc(64);
    shmem_team_t team;
    shmem_ctx_t ctx;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &team);
    shmem_team_create_ctx(team, 0, &ctx);
    shmem_team_destroy(team);
    WHEN("free") shmem_free(heap + 8);
    WHEN("operations") (me == 1 ? shmem_long_max_reduce : shmem_long_sum_reduce)(SHMEM_TEAM_WORLD, &word, &word, 1);
    WHEN("long-double-operations")
        (me == 1 ? shmem_longdouble_max_reduce : shmem_longdouble_sum_reduce)(SHMEM_TEAM_WORLD, (long double *)heap, (long double *)heap, 1);
    WHEN("types") {
        if (me == 1) shmem_double_broadcast(SHMEM_TEAM_WORLD, (double *)heap, (double *)heap, 1, 0);
        if (me != 1) shmem_long_broadcast(SHMEM_TEAM_WORLD, &word, &word, 1, 0);
    }
    WHEN("late") {
        shmem_finalize();
        if (me == 1) shmem_long_p(&word, 1, 0);
        return 0;
    }
    printf("buffered %d;", me);
    shmem_barrier_all();
    if (me == 1 % npes) misbehave(how, heap, team, ctx);
    WHEN("polled") while (me == 0 && !shmem_long_test(&word, SHMEM_CMP_EQ, -1)) continue;
    if (me == 0) shmem_long_wait_until(&word, SHMEM_CMP_EQ, -1);
    for (;;) usleep(1000);
}
