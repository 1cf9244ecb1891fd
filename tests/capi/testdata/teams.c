/* Teams, and contexts that number PEs as their team does. */
#include "check.h"

static void test_reversed(void) {
    static int from;
    shmem_team_t team, of_ctx;
    shmem_team_config_t config = {.num_contexts = 3};
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, npes - 1, -1, npes, &config, SHMEM_TEAM_NUM_CONTEXTS, &team) == 0);
    config.num_contexts = 0;
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 3);
    CHECK(shmem_team_my_pe(team) == npes - 1 - me && shmem_team_n_pes(team) == npes);
    CHECK(shmem_team_translate_pe(team, 0, SHMEM_TEAM_WORLD) == npes - 1);
    CHECK(shmem_team_ptr(team, &from, npes - 1 - me) == &from);

    shmem_ctx_t ctx;
    CHECK(shmem_team_create_ctx(team, SHMEM_CTX_SERIALIZED, &ctx) == 0);
    CHECK(shmem_ctx_get_team(ctx, &of_ctx) == 0 && of_ctx == team);
    shmem_p(ctx, &from, me, me);
    shmem_ctx_fence(ctx);
    shmem_atomic_add(ctx, &from, 100, me);
    shmem_ctx_quiet(ctx);
    CHECK(shmem_sync(team) == 0);
    CHECK(from == 100 + npes - 1 - me);
    shmem_team_destroy(team); /* and ctx with it */
}

static void test_grid(void) {
    static int sum;
    shmem_team_t row, column;
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column) == 0);
    CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
    int want = 0;
    for (int pe = me % 2; pe < npes; pe += 2) want += pe;
    CHECK(shmem_sum_reduce(column, &sum, &me, 1) == 0 && sum == want);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

static void test_invalid(void) {
    shmem_team_t team = SHMEM_TEAM_WORLD;
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, npes, NULL, 0, &team) != 0 && team == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_strided(team, 0, 1, 1, NULL, 0, &team) != 0);
    CHECK(shmem_team_my_pe(team) == -1 && shmem_team_n_pes(team) == -1);
    CHECK(shmem_team_translate_pe(team, 0, SHMEM_TEAM_WORLD) == -1 && shmem_team_ptr(team, &me, 0) == NULL);
    CHECK(shmem_team_get_config(team, 0, NULL) != 0);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    CHECK(shmem_ctx_get_team(ctx, &team) != 0);
    shmem_ctx_quiet(ctx);
    shmem_ctx_fence(ctx);
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(team);

    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 0, 1, NULL, 0, &team) == 0 && (team != SHMEM_TEAM_INVALID) == (me == 0));
    shmem_team_destroy(team);
}

static void test_shared(void) {
    const char *early = getenv("EARLY_THREAD");
    int *block = shmem_malloc(sizeof *block);
    for (int pe = 0; pe < npes; pe++) {
        int shared = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
        int unmoved = pe != me && early && strchr(early, '0' + pe), *theirs = shmem_ptr(&me, pe);
        CHECK((shmem_ptr(block, pe) != NULL) == shared && (theirs != NULL) == (shared && !unmoved));
        CHECK(theirs == NULL || *theirs == pe);
    }
    CHECK(shmem_team_sync(SHMEM_TEAM_SHARED) == 0);
}

/* Enough of them that destroyed contexts are reused. */
static void test_many_contexts(void) {
    static int count;
    for (int i = 0; i < 100; i++) {
        shmem_ctx_t ctx;
        CHECK(shmem_ctx_create(0, &ctx) == 0);
        shmem_atomic_inc(ctx, &count, right);
        shmem_ctx_destroy(ctx);
    }
    shmem_sync_all();
    CHECK(count == 100);
}

int main(void) {
    begin();
    test_reversed();
    test_grid();
    test_invalid();
    test_shared();
    test_many_contexts();
    return end();
}
