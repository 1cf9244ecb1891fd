// Teams, contexts, and the collectives that have no typed forms.
#include "direct.h"
#include "include/shmemx.h"

ROUTINE(int, shmem_team_my_pe, shmem_team_t team) { return farside_go_team_my_pe(__func__, (team_id)team); }
ROUTINE(int, shmem_team_n_pes, shmem_team_t team) { return farside_go_team_n_pes(__func__, (team_id)team); }
ROUTINE(void, shmem_team_destroy, shmem_team_t team) { farside_go_team_destroy(__func__, (team_id)team); }

ROUTINE(int, shmem_team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team) {
    return farside_go_translate(__func__, (team_id)src_team, src_pe, (team_id)dest_team);
}

static bool has_contexts(routine_name routine, const shmem_team_config_t *config, long mask) {
    if ((mask & SHMEM_TEAM_NUM_CONTEXTS) && !config) farside_misuse(routine, "config is a null pointer, but its mask is not 0");
    return mask & SHMEM_TEAM_NUM_CONTEXTS;
}

static int contexts_in(routine_name routine, const shmem_team_config_t *config, long mask) {
    return has_contexts(routine, config, mask) ? config->num_contexts : 0;
}

ROUTINE(int, shmem_team_get_config, shmem_team_t team, long config_mask, shmem_team_config_t *config) {
    if (team == SHMEM_TEAM_INVALID) return -1;
    int contexts = farside_go_team_contexts(__func__, (team_id)team);
    if (has_contexts(__func__, config, config_mask)) config->num_contexts = contexts;
    return 0;
}

ROUTINE(int, shmem_team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
        const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team) {
    team_id id = INVALID_TEAM;
    bool ok = farside_go_split_strided(__func__, (team_id)parent_team, start, stride, size, contexts_in(__func__, config, config_mask), &id);
    *new_team = (shmem_team_t)id;
    return ok ? 0 : -1;
}

ROUTINE(int, shmem_team_split_2d, shmem_team_t parent_team, int xrange,
        const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
        const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team) {
    team_id x = INVALID_TEAM, y = INVALID_TEAM;
    bool ok = farside_go_split_2d(__func__, (team_id)parent_team, xrange, contexts_in(__func__, xaxis_config, xaxis_mask),
                                  contexts_in(__func__, yaxis_config, yaxis_mask), &x, &y);
    *xaxis_team = (shmem_team_t)x;
    *yaxis_team = (shmem_team_t)y;
    return ok ? 0 : -1;
}

// A context is safe and complete whatever its options promise.
static int create_context(routine_name routine, shmem_team_t team, long options, shmem_ctx_t *ctx) {
    const long known = SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE;
    *ctx = options & ~known ? SHMEM_CTX_INVALID : farside_go_ctx_create(routine, (team_id)team);
    return *ctx == SHMEM_CTX_INVALID ? -1 : 0;
}

ROUTINE(int, shmem_ctx_create, long options, shmem_ctx_t *ctx) { return create_context(__func__, SHMEM_TEAM_WORLD, options, ctx); }
ROUTINE(int, shmem_team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx) { return create_context(__func__, team, options, ctx); }

ROUTINE(void, shmem_ctx_destroy, shmem_ctx_t ctx) {
    if (ctx == SHMEM_CTX_DEFAULT) farside_misuse(__func__, "the default context cannot be destroyed");
    if (ctx != SHMEM_CTX_INVALID) farside_go_ctx_destroy(__func__, farside_check_context(__func__, ctx));
}

ROUTINE(int, shmem_ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team) {
    *team = ctx == SHMEM_CTX_INVALID ? SHMEM_TEAM_INVALID : (shmem_team_t)farside_check_context(__func__, ctx)->team;
    return ctx == SHMEM_CTX_INVALID ? -1 : 0;
}

ROUTINE(void, shmem_ctx_session_start, shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t *config, long config_mask) {
    (void)config, (void)config_mask;
    if (ctx == SHMEM_CTX_INVALID) return;
    struct farside_ctx *c = farside_check_context(__func__, ctx);
    if (options & SHMEM_CTX_SESSION_BATCH) farside_go_session(__func__, c, true);
}

ROUTINE(void, shmem_ctx_session_stop, shmem_ctx_t ctx) {
    if (ctx != SHMEM_CTX_INVALID) farside_go_session(__func__, farside_check_context(__func__, ctx), false);
}

static void check_counted(routine_name routine, const void *dest, size_t bytes, const long *counter) {
    farside_check_running(routine);
    if (bytes != 0) farside_check_symmetric(routine, dest, bytes);
    farside_check_symmetric(routine, counter, sizeof *counter);
}

void shmemx_alltoall_global_nb(void *dest, const void *source, size_t size, long *counter) {
    size_t bytes = bytes_of(size, farside_job.n_pes);
    check_counted(__func__, dest, bytes, counter);
    farside_go_alltoall_counter(__func__, dest, source, bytes, counter);
    note_issued(&farside_job.ctx);
}

int shmemx_broadcast_counter_nb(shmem_team_t team, void *dest, const void *source, size_t size, long *counter) {
    if (team == SHMEM_TEAM_INVALID) return -1;
    check_counted(__func__, dest, size, counter);
    farside_go_broadcast_counter(__func__, (team_id)team, dest, source, size, counter);
    note_issued(&farside_job.ctx);
    return 0;
}

// Go has no long double. The elements are copied because the collective's buffers need not be aligned for one.
void farside_reduce_long_doubles(enum reduce_op op, void *acc, const void *in, size_t n) {
    for (size_t at = 0; at < n * sizeof(long double); at += sizeof(long double)) {
        long double a, b;
        memcpy(&a, (char *)acc + at, sizeof a);
        memcpy(&b, (const char *)in + at, sizeof b);
        switch (op) {
        case OP_MAX: a = b > a || b != b ? b : a; break; // a NaN wins, as it does for the other types
        case OP_MIN: a = b < a || b != b ? b : a; break;
        case OP_SUM: a += b; break;
        default: a *= b;
        }
        memcpy((char *)acc + at, &a, sizeof a);
    }
}
