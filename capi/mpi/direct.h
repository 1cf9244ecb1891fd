// The direct path: operations on mapped memory, locks that are free, and flushes and fences with nothing to wait for, without a call into Go.
//
// It follows osc's own fast paths step by step, on the same words. Each function either does all of its call and returns
// true, or changes nothing and returns false. That is so for every bad argument too: Go then says what is wrong.
//
//  1. An operation checks its datatypes and buffers, and then the target's bounds, gate and epoch.
//  2. It copies, or combines under the stripes that Go's accumulates take, on this path and when they are served.
//  3. If it wrote, it looks whether the owner sleeps on those bytes. Only then, or if a stripe stays held, does it call Go.
//
// The commonest forms are here, to be inlined: both ends have the same count of one dense datatype. direct.c has the rest.
#ifndef FARSIDE_MPI_DIRECT_H
#define FARSIDE_MPI_DIRECT_H

#include <string.h>

#include "layer.h"

#pragma GCC visibility push(hidden)

// A place is some of a target's memory, as this process maps it.
struct place {
    char *at;
    struct control *control;
};

// A kernel combines rows of operands into rows of the target, of that many bytes each.
typedef void kernel(char *target, int64_t target_stride, const char *operands, int64_t stride, int64_t bytes, int64_t rows);

// direct_kernels is NULL where only Go combines, and for RMA_REPLACE and RMA_NO_OP.
extern kernel *direct_kernels[BASICS][RMA_OPS + 1];
// direct_copy takes rows from SHORT_ROW to LONG_ROW bytes, for which a call of memmove costs as much as the copy.
extern kernel *direct_copy;
enum { SHORT_ROW = 32, LONG_ROW = 1024 };

void direct_open(struct window *w);
void direct_close(struct window *w);
// direct_transfer takes any operation between regular layouts.
bool direct_transfer(struct window *w, const struct transfer *t);
// direct_update is an accumulate of contiguous elements that has passed its checks. fetched may be NULL.
// It fails, perhaps half done, only once the job has.
bool direct_update(struct window *w, struct place p, int64_t bytes, enum basic basic, enum rma_op op, const char *operands, char *fetched);
bool direct_fetch_and_op(struct window *w, const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op);
bool direct_compare_and_swap(struct window *w, const void *origin, const void *compare, void *result, MPI_Datatype type, int rank, MPI_Aint disp);
// latest_attachment reports whether the attachment that was used last holds the bytes.
bool latest_attachment(const struct direct_target *t, uint64_t address, uint64_t bytes, struct attachment *a);
struct place direct_attached(const struct direct_target *t, uint64_t address, uint64_t bytes);
// direct_wake returns MPI_SUCCESS, so that a call may end with it.
int direct_wake(struct control *owner, const char *at, int64_t bytes);

// fast_box.c has these, for memory that is not mapped. The second is a fetch-and-add.
bool fast_box_transfer(struct window *w, const struct transfer *t);
bool fast_box_count(struct window *w, const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp);

bool direct_lock(struct window *w, bool exclusive, int rank, int assertions);
bool direct_unlock(struct window *w, int rank);
bool direct_any_locked(const struct window *w);
// direct_fence may fail after it has posted its flag. Go then posts the same again.
bool direct_fence(struct window *w, int assertions);

#pragma GCC visibility pop

#define LOAD(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
#define SWAP_IF(word, old, new) \
    __extension__({ __typeof__(*(word)) old_ = (old); __atomic_compare_exchange_n(word, &old_, new, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); })

// No memory lies below this address. A buffer there is null, or MPI_BOTTOM.
INLINE bool is_memory(const void *address) { return (uintptr_t)address >= 4096; }

INLINE uint64_t owner_address(struct control *owner, const char *at) { return owner->base + (uint64_t)(at - (char *)owner); }

INLINE const struct direct_target *target_of(const struct window *w, int rank) {
    uint32_t index = (uint32_t)rank - w->direct.first;
    return LIKELY(index < w->direct.count) ? &w->direct.targets[index] : NULL;
}

// needs_of returns what an operation needs of its epoch.
INLINE uint32_t needs_of(const MPI_Request *request) { return request ? MAY_FLUSH : MAY_ACCESS; }

// enter_epoch is an operation's last check, since it commits a fence to its epoch.
INLINE bool enter_epoch(struct window *w, const struct direct_target *t, uint32_t needs) {
    uint32_t epoch = LOAD(w->direct.epoch);
    if (LIKELY((epoch | LOAD(t->epoch)) & needs)) return true;
    return epoch == EPOCH_FENCED && needs == MAY_ACCESS && SWAP_IF(w->direct.epoch, EPOCH_FENCED, EPOCH_FENCE_USED);
}

// reach finds bytes, of which there are some, that start lo bytes from a displacement. It ends with enter_epoch.
INLINE bool reach(struct window *w, int rank, MPI_Aint disp, int64_t lo, uint64_t bytes, uint32_t needs, struct place *p) {
    const struct direct_target *t = target_of(w, rank);
    int64_t offset;
    if (UNLIKELY(!t || disp < 0 || __builtin_mul_overflow(disp, (int64_t)t->unit, &offset) || __builtin_add_overflow(offset, lo, &offset))) return false;
    if (LIKELY((uint64_t)offset < t->size && bytes <= t->size - offset)) {
        p->control = LOAD(t->gate);
        p->at = (char *)((uintptr_t)p->control + t->offset + offset);
    } else {
        *p = direct_attached(t, offset, bytes);
    }
    return LIKELY(p->control) && enter_epoch(w, t, needs);
}

// wrote follows every write to a place. internal/engine/direct/watch.go tells the protocol.
INLINE int wrote(struct place p, int64_t bytes) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return UNLIKELY(LOAD(&p.control->watch.armed)) ? direct_wake(p.control, p.at, bytes) : MPI_SUCCESS;
}

// dense_type returns a datatype if it is kept, and any count of it is bytes that start at its buffer.
INLINE const struct datatype *dense_type(MPI_Datatype handle) {
    const struct datatype *type = kept_datatype(handle);
    return LIKELY(type && type->dense && type->layout.offset == 0) ? type : NULL;
}

// dense_bytes returns the size of a buffer that has the target's count of a dense type, and otherwise 0.
INLINE int64_t dense_bytes(const struct datatype *type, struct buffer local, struct buffer target) {
    int64_t bytes;
    if (UNLIKELY(!type || local.type != target.type || local.count != target.count || !is_memory(local.address))) return 0;
    return UNLIKELY(__builtin_mul_overflow(target.count, type->size, &bytes) || bytes < 0) ? 0 : bytes;
}

// move copies a word in one piece, since its target may be polling it.
INLINE void move(void *to, const void *from, int64_t bytes) {
    if (LIKELY(bytes == 8)) memmove(to, from, 8);
    else if (bytes == 4) memmove(to, from, 4);
    else memmove(to, from, bytes);
}

INLINE bool direct_put(struct window *w, struct buffer origin, int rank, MPI_Aint disp, struct buffer target, uint32_t needs) {
    int64_t bytes = dense_bytes(dense_type(target.type), origin, target);
    struct place p;
    if (UNLIKELY(!bytes || !reach(w, rank, disp, 0, bytes, needs, &p))) return false;
    move(p.at, origin.address, bytes);
    wrote(p, bytes);
    return true;
}

INLINE bool direct_get(struct window *w, struct buffer result, int rank, MPI_Aint disp, struct buffer target, uint32_t needs) {
    int64_t bytes = dense_bytes(dense_type(target.type), result, target);
    struct place p;
    if (UNLIKELY(!bytes || !reach(w, rank, disp, 0, bytes, needs, &p))) return false;
    move((void *)result.address, p.at, bytes);
    return true;
}

INLINE bool combines(enum basic basic, enum rma_op op, bool fetches) {
    return direct_kernels[basic][op] || op == RMA_REPLACE || (op == RMA_NO_OP && fetches);
}

// result is NULL unless the call fetches.
INLINE bool direct_accumulate(struct window *w, struct buffer origin, const struct buffer *result, int rank, MPI_Aint disp,
                              struct buffer target, MPI_Op mpi_op, uint32_t needs) {
    const struct datatype *type = dense_type(target.type);
    enum rma_op op = op_of(mpi_op);
    int64_t bytes = dense_bytes(type, result ? *result : origin, target);
    struct place p;
    if (UNLIKELY(!bytes || (result && op != RMA_NO_OP && !dense_bytes(type, origin, target)) || !combines(type->layout.basic, op, result) ||
                 !reach(w, rank, disp, 0, bytes, needs, &p)))
        return false;
    return direct_update(w, p, bytes, type->layout.basic, op, origin.address, result ? (char *)result->address : NULL);
}

INLINE void release_stripe(uint32_t *holder) { __atomic_store_n(holder, 0, __ATOMIC_RELEASE); }

// One word of 8 bytes has forms of its own that call nothing, and so save no registers. They leave all that is
// unusual to those above: a type's first use, a fence's first operation, a dynamic window and a stripe that is held.

// word_type returns a datatype if it is a predefined one of 8 bytes that has been used before.
INLINE const struct datatype *word_type(MPI_Datatype handle) {
    const struct datatype *type = kept_datatype(handle);
    return LIKELY(type && type->predefined && type->size == 8) ? type : NULL;
}

INLINE bool reach_word(MPI_Win win, int rank, MPI_Aint disp, const struct window **window, struct place *p) {
    const struct window *w = *window = window_of(win);
    if (UNLIKELY(!w || (uint32_t)rank - w->direct.first >= w->direct.count)) return false;
    const struct direct_target *t = &w->direct.targets[(uint32_t)rank - w->direct.first];
    int64_t offset;
    if (UNLIKELY(__builtin_mul_overflow(disp, (int64_t)t->unit, &offset) || offset < 0 || (uint64_t)offset + 8 > t->size)) return false;
    if (UNLIKELY(!(p->control = LOAD(t->gate)))) return false;
    p->at = (char *)p->control + t->offset + offset;
    return LIKELY((LOAD(w->direct.epoch) | LOAD(t->epoch)) & MAY_ACCESS);
}

// direct_word finds the target of a put or a get.
INLINE bool direct_word(MPI_Win win, struct buffer local, int rank, MPI_Aint disp, struct buffer target, struct place *p) {
    const struct window *w;
    return LIKELY(local.count == 1 && target.count == 1 && local.type == target.type && is_memory(local.address) && word_type(target.type)) &&
           reach_word(win, rank, disp, &w, p);
}

INLINE bool is_counter(MPI_Datatype handle) {
    const struct datatype *type = word_type(handle);
    return LIKELY(type && (type->layout.basic == BASIC_INT64 || type->layout.basic == BASIC_UINT64));
}

// direct_count is a fetch-and-add on an integer. Its caller then calls wrote.
INLINE bool direct_count(MPI_Win win, const void *origin, void *result, MPI_Datatype handle, int rank, MPI_Aint disp, struct place *p) {
    const struct window *w;
    if (UNLIKELY(!is_counter(handle) || !is_memory(origin) || !is_memory(result) || !reach_word(win, rank, disp, &w, p))) return false;
    uint64_t address = owner_address(p->control, p->at), old, sum;
    uint32_t *stripe = &p->control->stripes[STRIPE_INDEX(address)].holder;
    memcpy(&sum, origin, 8);
    if (UNLIKELY(address % 8 != 0 || !SWAP_IF(stripe, 0, w->direct.holder))) return false;
    memcpy(&old, p->at, 8);
    sum += old;
    memcpy(p->at, &sum, 8);
    release_stripe(stripe);
    memcpy(result, &old, 8);
    return true;
}

// idle reports that a flush has nothing to wait for, and no loss to report. The window is open.
INLINE bool idle(const struct window *w) { return LIKELY(LOAD(w->direct.healthy) && LOAD(LOAD(w->direct.busy)) == 0); }

// complete orders this path's stores before all that follows, or at the origin only its loads.
INLINE bool complete(bool remotely) {
    if (remotely) full_fence();
    else __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return true;
}

INLINE bool direct_flush(struct window *w, int rank, bool remotely) {
    if (UNLIKELY(!w->direct.count || (unsigned)rank >= (unsigned)w->size)) return false;
    const struct direct_target *t;
    return LIKELY((LOAD(w->direct.epoch) & MAY_FLUSH || ((t = target_of(w, rank)) && LOAD(t->epoch) & MAY_FLUSH)) && idle(w)) && complete(remotely);
}

INLINE bool direct_flush_all(struct window *w, bool remotely) {
    return LIKELY(w->direct.count && (LIKELY(LOAD(w->direct.epoch) & MAY_FLUSH) || direct_any_locked(w)) && idle(w)) && complete(remotely);
}

INLINE bool direct_sync(struct window *w) {
    return LIKELY(w->direct.unserved && LOAD(w->direct.epoch) != EPOCH_FREED && idle(w)) && complete(true);
}

#endif
