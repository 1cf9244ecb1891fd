// Puts, gets, atomics and signals, beyond what direct.h inlines.
#include "direct.h"

struct place farside_reach(routine_name routine, shmem_ctx_t ctx, const void *addr, size_t bytes, int pe) {
    farside_check_pe(routine, farside_check_context(routine, ctx), pe);
    farside_check_symmetric(routine, addr, bytes);
    int target = world_pe(ctx, pe);
    if (!__atomic_load_n(&farside_job.peers[target].asked, __ATOMIC_ACQUIRE)) farside_go_map(routine, target);
    if (UNLIKELY(farside_job.mixed_programs) && segment_of(addr, bytes) == GLOBALS) farside_go_compare_programs(routine, target);
    struct place p;
    return locate(ctx, addr, bytes, pe, &p) ? p : (struct place){0};
}

void farside_wake(const struct peer *peer, const void *addr, size_t bytes) {
    enum segment s = segment_of(addr, bytes);
    uint64_t offset = (const char *)addr - farside_job.segment[s].base, lo = __atomic_load_n(&peer->own_base[s], __ATOMIC_RELAXED) + offset;
    if (lo < __atomic_load_n(&peer->watch->hi, __ATOMIC_SEQ_CST) && lo + bytes > __atomic_load_n(&peer->watch->lo, __ATOMIC_SEQ_CST))
        farside_go_wake(peer - farside_job.peers, s, offset, bytes);
}

INLINE struct place find(routine_name routine, shmem_ctx_t ctx, const void *addr, size_t bytes, int pe) {
    struct place p;
    return LIKELY(locate(ctx, addr, bytes, pe, &p)) ? p : farside_reach(routine, ctx, addr, bytes, pe);
}

INLINE void check_buffer(routine_name routine, const void *local) {
    if (UNLIKELY(!local)) farside_misuse(routine, "the local buffer is a null pointer");
}

void farside_put(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes, int pe, enum mode mode) {
    if (UNLIKELY(bytes == 0)) return;
    check_buffer(routine, source);
    struct place p = find(routine, ctx, dest, bytes, pe);
    if (LIKELY(p.at)) {
        memmove(p.at, source, bytes);
        wrote(p, dest, bytes);
        return;
    }
    farside_go_put(routine, context_of(ctx), dest, source, bytes, pe, mode);
    note_issued(context_of(ctx));
}

// read_locally reports whether source is a constant, and so the same here as on the PE.
static bool read_locally(routine_name routine, shmem_ctx_t ctx, const void *source, size_t bytes, int pe) {
    if (!farside_is_constant(source, bytes)) return false;
    farside_check_pe(routine, farside_check_context(routine, ctx), pe);
    if (UNLIKELY(farside_job.mixed_programs)) farside_go_compare_programs(routine, world_pe(ctx, pe));
    return true;
}

INLINE const char *find_source(routine_name routine, shmem_ctx_t ctx, const void *source, size_t bytes, int pe) {
    struct place p;
    if (LIKELY(locate(ctx, source, bytes, pe, &p))) return p.at;
    return read_locally(routine, ctx, source, bytes, pe) ? source : farside_reach(routine, ctx, source, bytes, pe).at;
}

void farside_get(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes, int pe, enum mode mode) {
    if (UNLIKELY(bytes == 0)) return;
    check_buffer(routine, dest);
    const char *at = find_source(routine, ctx, source, bytes, pe);
    if (LIKELY(at)) {
        memmove(dest, at, bytes);
        fence_loads();
        return;
    }
    farside_go_get(routine, context_of(ctx), dest, source, bytes, pe, mode);
    fence_loads();
    if (mode == NONBLOCKING) note_issued(context_of(ctx));
}

// The specification wants strides of at least a block. Other libraries allow any, so those go block by block.
static bool irregular(struct strides s) {
    return s.dst < 0 || s.src < 0 || (size_t)s.dst < s.block || (size_t)s.src < s.block;
}

// reach_of returns the bytes from the start of the first block to the end of the last, saturating.
static size_t reach_of(struct strides s, ptrdiff_t stride) {
    size_t elements;
    return __builtin_add_overflow(bytes_of(s.count - 1, stride), s.block, &elements) ? SIZE_MAX : bytes_of(elements, s.size);
}

INLINE void copy_each(char *dest, const char *source, struct strides s, size_t block) {
    for (size_t i = 0; i < s.count; i++) memmove(dest + i * s.dst * s.size, source + i * s.src * s.size, block);
}

static void copy_blocks(char *dest, const char *source, struct strides s) {
    switch (s.block * s.size) {
    case 1: copy_each(dest, source, s, 1); break;
    case 2: copy_each(dest, source, s, 2); break;
    case 4: copy_each(dest, source, s, 4); break;
    case 8: copy_each(dest, source, s, 8); break;
    case 16: copy_each(dest, source, s, 16); break;
    default: copy_each(dest, source, s, s.block * s.size);
    }
}

static void block_by_block(__typeof__(farside_put) *move, routine_name routine, shmem_ctx_t ctx,
                           char *dest, const char *source, struct strides s, int pe) {
    for (size_t i = 0; i < s.count; i++, dest += s.dst * (ptrdiff_t)s.size, source += s.src * (ptrdiff_t)s.size)
        move(routine, ctx, dest, source, bytes_of(s.block, s.size), pe, BLOCKING);
}

void farside_put_strided(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, struct strides s, int pe) {
    if (s.count == 0 || s.block == 0) return;
    if (irregular(s)) return block_by_block(farside_put, routine, ctx, dest, source, s, pe);
    check_buffer(routine, source);
    size_t bytes = reach_of(s, s.dst);
    struct place p = find(routine, ctx, dest, bytes, pe);
    if (p.at) {
        copy_blocks(p.at, source, s);
        wrote(p, dest, bytes);
        return;
    }
    farside_go_put_strided(routine, context_of(ctx), dest, bytes, source, reach_of(s, s.src), s, pe);
    note_issued(context_of(ctx));
}

void farside_get_strided(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, struct strides s, int pe) {
    if (s.count == 0 || s.block == 0) return;
    if (irregular(s)) return block_by_block(farside_get, routine, ctx, dest, source, s, pe);
    check_buffer(routine, dest);
    size_t bytes = reach_of(s, s.src);
    const char *at = find_source(routine, ctx, source, bytes, pe);
    if (at)
        copy_blocks(dest, at, s);
    else
        farside_go_get_strided(routine, context_of(ctx), dest, reach_of(s, s.dst), source, bytes, s, pe);
    fence_loads();
}

uint64_t farside_amo(routine_name routine, shmem_ctx_t ctx, const void *addr, int pe, const struct amo *a) {
    farside_check_aligned(routine, addr, a->width);
    if (a->op == AMO_LOAD && read_locally(routine, ctx, addr, a->width, pe)) return apply_amo((struct place){(char *)addr, NULL}, addr, *a);
    struct place p = farside_reach(routine, ctx, addr, a->width, pe);
    if (p.at && cpu_atomics(addr, a->width)) return apply_amo(p, addr, *a);
    uint64_t previous = farside_go_amo(routine, context_of(ctx), addr, pe, *a);
    if (a->result != RETURNED) note_issued(context_of(ctx));
    return previous;
}

void farside_put_signal(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes,
                        uint64_t *sig_addr, uint64_t signal, int sig_op, int pe, enum mode mode) {
    if (UNLIKELY(sig_op != SHMEM_SIGNAL_SET && sig_op != SHMEM_SIGNAL_ADD))
        farside_misuse(routine, "the signal operator is %d, not SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD", sig_op);
    struct place flag = find(routine, ctx, sig_addr, sizeof *sig_addr, pe), data = flag;
    if (bytes != 0) {
        check_buffer(routine, source);
        data = find(routine, ctx, dest, bytes, pe);
    }
    if (UNLIKELY(!flag.at || !data.at || !cpu_atomics(sig_addr, sizeof *sig_addr))) {
        farside_check_aligned(routine, sig_addr, sizeof *sig_addr);
        farside_go_put_signal(routine, context_of(ctx), dest, source, bytes, sig_addr, signal, sig_op, pe, mode);
        note_issued(context_of(ctx));
        return;
    }
    if (bytes != 0) {
        memmove(data.at, source, bytes);
        wrote(data, dest, bytes);
    }
    enum amo_op op = sig_op == SHMEM_SIGNAL_ADD ? AMO_ADD : AMO_SWAP;
    apply_amo(flag, sig_addr, (struct amo){.op = op, .result = DISCARDED, .width = sizeof *sig_addr, .operand = signal});
}

#define SIGNAL(ctx, op) farside_put_signal(__func__, ctx, NULL, NULL, 0, sig_addr, signal, op, pe, BLOCKING)

ROUTINE(void, shmem_signal_add, uint64_t *sig_addr, uint64_t signal, int pe) { SIGNAL(SHMEM_CTX_DEFAULT, SHMEM_SIGNAL_ADD); }
ROUTINE(void, shmem_signal_set, uint64_t *sig_addr, uint64_t signal, int pe) { SIGNAL(SHMEM_CTX_DEFAULT, SHMEM_SIGNAL_SET); }
ROUTINE(void, shmem_ctx_signal_add, shmem_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int pe) { SIGNAL(ctx, SHMEM_SIGNAL_ADD); }
ROUTINE(void, shmem_ctx_signal_set, shmem_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int pe) { SIGNAL(ctx, SHMEM_SIGNAL_SET); }
