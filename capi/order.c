// Ordering, barriers and locks.
#include "direct.h"

INLINE uint64_t issued(const struct farside_ctx *c) { return __atomic_load_n(&c->issued, __ATOMIC_ACQUIRE); }

// nothing_pending orders the direct path, and reports whether that was all there was to order.
INLINE bool nothing_pending(routine_name routine, shmem_ctx_t ctx) {
    if (ctx == SHMEM_CTX_INVALID) return true;
    const struct farside_ctx *c = context_of(ctx);
    if (UNLIKELY(c->npes == 0)) farside_check_context(routine, ctx);
    bool idle = issued(c) == __atomic_load_n(&c->completed, __ATOMIC_ACQUIRE);
    full_fence();
    return LIKELY(idle);
}

// complete calls something of Go's that includes a quiet.
static void complete(routine_name routine, struct farside_ctx *c, void (*go)(routine_name, struct farside_ctx *)) {
    uint64_t before = issued(c);
    go(routine, c);
    __atomic_store_n(&c->completed, before, __ATOMIC_RELEASE);
}

INLINE void quiet(routine_name routine, shmem_ctx_t ctx) {
    if (!nothing_pending(routine, ctx)) complete(routine, context_of(ctx), farside_go_quiet);
}

INLINE void fence(routine_name routine, shmem_ctx_t ctx) {
    if (!nothing_pending(routine, ctx)) farside_go_fence(routine, context_of(ctx));
}

static void pe_quiet(routine_name routine, shmem_ctx_t ctx, const int *pes, size_t npes) {
    if (npes == 0 || ctx == SHMEM_CTX_INVALID) return;
    bool idle = nothing_pending(routine, ctx);
    if (!pes) farside_misuse(routine, "target_pes is a null pointer");
    for (size_t i = 0; i < npes; i++) {
        farside_check_pe(routine, context_of(ctx), pes[i]);
        if (!idle) farside_go_pe_quiet(routine, context_of(ctx), pes[i]);
    }
}

ROUTINE(void, shmem_quiet, void) { quiet(__func__, SHMEM_CTX_DEFAULT); }
ROUTINE(void, shmem_ctx_quiet, shmem_ctx_t ctx) { quiet(__func__, ctx); }
ROUTINE(void, shmem_fence, void) { fence(__func__, SHMEM_CTX_DEFAULT); }
ROUTINE(void, shmem_ctx_fence, shmem_ctx_t ctx) { fence(__func__, ctx); }
ROUTINE(void, shmem_pe_quiet, const int *target_pes, size_t npes) { pe_quiet(__func__, SHMEM_CTX_DEFAULT, target_pes, npes); }
ROUTINE(void, shmem_ctx_pe_quiet, shmem_ctx_t ctx, const int *target_pes, size_t npes) { pe_quiet(__func__, ctx, target_pes, npes); }

ROUTINE(void, shmem_barrier_all, void) {
    const struct farside_ctx *c = &farside_job.ctx;
    if (!farside_job.polls && issued(c) == __atomic_load_n(&c->completed, __ATOMIC_ACQUIRE))
        farside_sync(__func__, TEAM(SHMEM_TEAM_WORLD)); // whose own fence orders the direct path
    else
        complete(__func__, &farside_job.ctx, farside_go_barrier_all);
}

ROUTINE(void, shmem_sync_all, void) { farside_sync(__func__, TEAM(SHMEM_TEAM_WORLD)); }
ROUTINE(int, shmem_team_sync, shmem_team_t team) { return farside_sync(__func__, TEAM(team)); }

ROUTINE(void, shmem_sync, int PE_start, int logPE_stride, int PE_size, long *pSync) {
    farside_sync(__func__, ACTIVE_SET(PE_start, logPE_stride, PE_size, pSync));
}

ROUTINE(void, shmem_barrier, int PE_start, int logPE_stride, int PE_size, long *pSync) {
    quiet(__func__, SHMEM_CTX_DEFAULT);
    farside_sync(__func__, ACTIVE_SET(PE_start, logPE_stride, PE_size, pSync));
}

static long *checked_word(routine_name routine, long *word) {
    farside_check_running(routine);
    farside_check_symmetric(routine, word, sizeof *word);
    farside_check_aligned(routine, word, sizeof *word);
    if (UNLIKELY(farside_job.mixed_programs) && segment_of(word, sizeof *word) == GLOBALS) farside_go_compare_programs(routine, EVERY_PE);
    return word;
}

ROUTINE(void, shmem_set_lock, long *lock) { farside_go_lock(__func__, checked_word(__func__, lock)); }
ROUTINE(int, shmem_test_lock, long *lock) { return !farside_go_try_lock(__func__, checked_word(__func__, lock)); }
ROUTINE(void, shmem_clear_lock, long *lock) { farside_go_unlock(__func__, checked_word(__func__, lock)); }

// Memory is coherent, so the deprecated cache routines have nothing to do.
ROUTINE(void, shmem_clear_cache_inv, void) {}
ROUTINE(void, shmem_set_cache_inv, void) {}
ROUTINE(void, shmem_udcflush, void) {}
ROUTINE(void, shmem_clear_cache_line_inv, void *dest) { (void)dest; }
ROUTINE(void, shmem_set_cache_line_inv, void *dest) { (void)dest; }
ROUTINE(void, shmem_udcflush_line, void *dest) { (void)dest; }
