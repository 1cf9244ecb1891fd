// One step in a collective area, taken without a call into Go. coll.ForeignArea has the rules.
#ifndef FARSIDE_AREA_H
#define FARSIDE_AREA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cpu.h"

// An area_layout is a coll.ForeignArea.
struct area_layout {
    uint64_t *state, *step; // NULL for a group that has no area of its own
    uint32_t *sleepers;
    void *flags[2], *slots[2], *stages[2];
    size_t flag_size, slot_size, stage_size, flag_data, slot_data, stage_data;
    uint64_t step_mask;
    int members, me;
};

// A step is one member's way through the area.
struct step {
    const struct area_layout *area;
    uint64_t state, number;
};

// STEP_SPINS take a few microseconds. Go's wait knows what to do after that.
enum { STEP_SPINS = 256 };

// enter_step owns the group, unless another thread is in a collective of it, which Go reports.
INLINE bool enter_step(struct step *s, const struct area_layout *area) {
    s->area = area;
    s->state = __atomic_load_n(area->state, __ATOMIC_RELAXED) & ~1ULL;
    if (!__atomic_compare_exchange_n(area->state, &s->state, s->state + 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) return false;
    s->number = *area->step + 1;
    return true;
}

// A step that is left unfinished is Go's to take again.
INLINE void leave_step(const struct step *s, bool finished) {
    if (finished) *s->area->step = s->number;
    __atomic_store_n(s->area->state, s->state + (finished ? 2 : 0), __ATOMIC_RELEASE);
}

INLINE uint64_t *flag_in(const struct area_layout *area, uint64_t step, int member) {
    return (uint64_t *)((char *)area->flags[step & 1] + member * area->flag_size);
}

// meet_in_step sets this member's flag, and reports whether all have set the same within that many spins. It is a full fence.
INLINE bool meet_in_step(const struct step *s, uint64_t signature, int most_spins) {
    const struct area_layout *l = s->area;
    uint64_t mine = signature | (s->number & l->step_mask);
    __atomic_store_n(flag_in(l, s->number, l->me), mine, __ATOMIC_RELEASE);
    full_fence();
    int spins = 0;
    for (int member = 0; member < l->members; member++) {
        for (uint64_t difference; (difference = __atomic_load_n(flag_in(l, s->number, member), __ATOMIC_ACQUIRE) ^ mine) != 0; relax())
            if (!(difference & l->step_mask) || ++spins > most_spins) return false;
    }
    return spins > 0 || __atomic_load_n(l->sleepers, __ATOMIC_SEQ_CST) == 0;
}

#endif
