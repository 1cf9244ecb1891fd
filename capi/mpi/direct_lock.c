// A window's locks, while nobody is in the way. internal/lock/rw.go tells the protocol, and osc/epoch.go the states.
#include "direct.h"

static uint32_t writers(uint64_t counter) { return counter >> 32; }

// The halves of a counter wrap alone.
static uint64_t plus_shared(uint64_t counter) { return (uint64_t)writers(counter) << 32 | (uint32_t)(counter + LOCK_SHARED_STEP); }

static struct lock_line *line_of(const struct direct_target *t) {
    struct control *owner = t ? LOAD(t->lock_gate) : NULL;
    return owner ? (struct lock_line *)((char *)owner + t->lock_offset) : NULL;
}

static bool try_exclusive(struct lock_line *l) {
    uint64_t ticket = LOAD(&l->requests);
    return LOAD(&l->completions) == ticket && LOAD(&l->flag) != 0 && SWAP_IF(&l->requests, ticket, ticket + LOCK_EXCLUSIVE_STEP);
}

static bool try_shared(struct lock_line *l) {
    uint64_t ticket = LOAD(&l->requests);
    return writers(LOAD(&l->completions)) == writers(ticket) && SWAP_IF(&l->requests, ticket, plus_shared(ticket));
}

// Only a target that is armed needs no other check, so the first lock of each after another kind of epoch is Go's.
bool direct_lock(struct window *w, bool exclusive, int rank, int assertions) {
    const struct direct_target *t = target_of(w, rank);
    struct lock_line *l = line_of(t);
    if (UNLIKELY(!l)) return false;
    if (UNLIKELY(assertions)) return assertions == MPI_MODE_NOCHECK && SWAP_IF(t->epoch, EPOCH_ARMED, EPOCH_LOCKED_UNCHECKED);
    if (UNLIKELY(!SWAP_IF(t->epoch, EPOCH_ARMED, exclusive ? EPOCH_LOCKED_EXCLUSIVE : EPOCH_LOCKED_SHARED))) return false;
    if (LIKELY(exclusive ? try_exclusive(l) : try_shared(l))) return true;
    __atomic_store_n(t->epoch, EPOCH_ARMED, __ATOMIC_SEQ_CST);
    return false;
}

bool direct_unlock(struct window *w, int rank) {
    const struct direct_target *t = target_of(w, rank);
    struct lock_line *l = line_of(t);
    if (UNLIKELY(!l || !idle(w))) return false;
    uint32_t epoch = LOAD(t->epoch);
    if (UNLIKELY(!(epoch & MAY_FLUSH) || !SWAP_IF(t->epoch, epoch, EPOCH_ARMED))) return false;
    uint64_t completions;
    if (epoch == EPOCH_LOCKED_EXCLUSIVE) {
        completions = __atomic_add_fetch(&l->completions, LOCK_EXCLUSIVE_STEP, __ATOMIC_SEQ_CST);
        if (LIKELY(completions == LOAD(&l->requests))) return true;
    } else if (epoch == EPOCH_LOCKED_SHARED) {
        do completions = LOAD(&l->completions);
        while (!SWAP_IF(&l->completions, completions, plus_shared(completions)));
        completions = plus_shared(completions);
        if (LIKELY(writers(completions) == writers(LOAD(&l->requests)))) return true;
    } else {
        return complete(true);
    }
    GO(wake_locker, w->go, rank, (uint32_t)completions + writers(completions));
    return true;
}

bool direct_any_locked(const struct window *w) {
    for (uint32_t i = 0; i < w->direct.count; i++)
        if (LOAD(w->direct.targets[i].epoch) & MAY_FLUSH) return true;
    return false;
}
