// The direct path: a bounds check and an instruction, with no call into Go.
#ifndef FARSIDE_DIRECT_H
#define FARSIDE_DIRECT_H

#include "routine.h"

// A place is symmetric memory of some PE, as this process maps it. at is NULL if it does not.
struct place {
    char *at;
    const struct peer *peer;
};

#pragma GCC visibility push(hidden)

// farside_reach is locate for the slow path. It checks every argument, and maps the PE's memory if that can be done.
struct place farside_reach(routine_name routine, shmem_ctx_t ctx, const void *addr, size_t bytes, int pe);
uint64_t farside_amo(routine_name routine, shmem_ctx_t ctx, const void *addr, int pe, const struct amo *a) __attribute__((cold));
void farside_wake(const struct peer *peer, const void *addr, size_t bytes) __attribute__((cold));

#pragma GCC visibility pop

INLINE bool within(const struct span *s, const void *addr, size_t bytes) {
    size_t offset = (uintptr_t)addr - (uintptr_t)s->base, size = __atomic_load_n(&s->size, __ATOMIC_RELAXED);
    return offset < size && bytes <= size - offset;
}

// segment_of returns SEGMENTS for memory that is not symmetric.
INLINE enum segment segment_of(const void *addr, size_t bytes) {
    if (LIKELY(within(&farside_job.segment[HEAP], addr, bytes))) return HEAP;
    return within(&farside_job.segment[GLOBALS], addr, bytes) ? GLOBALS : SEGMENTS;
}

INLINE struct farside_ctx *context_of(shmem_ctx_t ctx) { return ctx == SHMEM_CTX_DEFAULT ? &farside_job.ctx : ctx; }

INLINE int world_pe(shmem_ctx_t ctx, int pe) { return ctx != SHMEM_CTX_DEFAULT && ctx->world_pe ? ctx->world_pe[pe] : pe; }

INLINE bool locate_in(enum segment s, const void *addr, struct place *p) {
    uintptr_t offset = (uintptr_t)addr - (uintptr_t)farside_job.segment[s].base;
    char *base = __atomic_load_n(&p->peer->base[s], __ATOMIC_ACQUIRE);
    p->at = (char *)((uintptr_t)base + offset);
    return LIKELY(base);
}

// locate is false for every bad argument too, and leaves saying why to the slow path.
INLINE bool locate(shmem_ctx_t ctx, const void *addr, size_t bytes, int pe, struct place *p) {
    if (UNLIKELY(ctx == SHMEM_CTX_INVALID || (unsigned)pe >= context_of(ctx)->npes)) return false;
    p->peer = &farside_job.peers[(unsigned)world_pe(ctx, pe)];
    if (LIKELY(within(&farside_job.segment[HEAP], addr, bytes))) return locate_in(HEAP, addr, p);
    return within(&farside_job.segment[GLOBALS], addr, bytes) && locate_in(GLOBALS, addr, p);
}

// wrote follows every write to a place, since its owner may be asleep waiting for it.
INLINE void wrote(struct place p, const void *addr, size_t bytes) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (UNLIKELY(__atomic_load_n(&p.peer->watch->armed, __ATOMIC_SEQ_CST))) farside_wake(p.peer, addr, bytes);
}

// fence_loads follows every get from a place, which could otherwise read what its owner writes after this PE's next put.
INLINE void fence_loads(void) { __atomic_thread_fence(__ATOMIC_ACQUIRE); }

// The slow halves of these two work on a copy, so that the fast halves can keep the value in a register.

INLINE void put_value(routine_name routine, shmem_ctx_t ctx, void *dest, const void *value, size_t size, int pe) {
    struct place p;
    if (LIKELY(locate(ctx, dest, size, pe, &p))) {
        memcpy(p.at, value, size);
        wrote(p, dest, size);
        return;
    }
    long double copy;
    farside_put(routine, ctx, dest, memcpy(&copy, value, size), size, pe, BLOCKING);
}

INLINE void get_value(routine_name routine, shmem_ctx_t ctx, void *value, const void *source, size_t size, int pe) {
    struct place p;
    if (LIKELY(locate(ctx, source, size, pe, &p))) {
        memcpy(value, p.at, size);
        fence_loads();
        return;
    }
    long double copy;
    farside_get(routine, ctx, &copy, source, size, pe, BLOCKING);
    memcpy(value, &copy, size);
}

#define DEFINE_APPLY(name, T)                                                                                     \
    INLINE T name(enum amo_op op, T *word, T operand, T compare) {                                                \
        switch (op) {                                                                                             \
        case AMO_LOAD: return __atomic_load_n(word, __ATOMIC_SEQ_CST);                                            \
        case AMO_SWAP: return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST);                               \
        case AMO_ADD: return __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);                                 \
        case AMO_AND: return __atomic_fetch_and(word, operand, __ATOMIC_SEQ_CST);                                 \
        case AMO_OR: return __atomic_fetch_or(word, operand, __ATOMIC_SEQ_CST);                                   \
        case AMO_XOR: return __atomic_fetch_xor(word, operand, __ATOMIC_SEQ_CST);                                 \
        default: __atomic_compare_exchange_n(word, &compare, operand, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
        }                                                                                                         \
        return compare;                                                                                           \
    }
DEFINE_APPLY(apply32, uint32_t)
DEFINE_APPLY(apply64, uint64_t)

INLINE bool cpu_atomics(const void *addr, size_t width) {
    return (((uintptr_t)addr & (width - 1)) | __atomic_load_n(&farside_job.nic_atomics, __ATOMIC_RELAXED)) == 0;
}

INLINE uint64_t apply_amo(struct place p, const void *addr, struct amo a) {
    uint64_t previous = a.width == 4 ? apply32(a.op, (uint32_t *)p.at, a.operand, a.compare)
                                     : apply64(a.op, (uint64_t *)p.at, a.operand, a.compare);
    if (a.result == STORED_LATER) memcpy(a.fetch, &previous, a.width);
    if (a.op != AMO_LOAD) wrote(p, addr, a.width);
    return previous;
}

INLINE uint64_t amo(routine_name routine, shmem_ctx_t ctx, const void *addr, int pe, struct amo a) {
    struct place p;
    if (LIKELY(cpu_atomics(addr, a.width) && locate(ctx, addr, a.width, pe, &p))) return apply_amo(p, addr, a);
    return farside_amo(routine, ctx, addr, pe, &(struct amo){a.op, a.result, a.width, a.operand, a.compare, a.fetch});
}

// A value travels in the low bytes of a word.
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes of a word must be its first");
#define TO_BITS(T, x) __extension__({ T value_ = (x); uint64_t bits_ = 0; memcpy(&bits_, &value_, sizeof(T)); bits_; })
#define FROM_BITS(T, x) __extension__({ uint64_t word_ = (x); T result_; memcpy(&result_, &word_, sizeof(T)); result_; })

#define ANY_AMO(result, fetch, T, ctx, op, addr, operand, compare, pe) \
    amo(__func__, ctx, addr, pe, (struct amo){op, result, sizeof(T), TO_BITS(T, operand), TO_BITS(T, compare), fetch})
#define AMO(...) ANY_AMO(DISCARDED, NULL, __VA_ARGS__)
#define FETCHING_AMO(T, ...) FROM_BITS(T, ANY_AMO(RETURNED, NULL, T, __VA_ARGS__))
#define NONBLOCKING_AMO(fetch, ...) ANY_AMO(STORED_LATER, fetch, __VA_ARGS__)

#endif
