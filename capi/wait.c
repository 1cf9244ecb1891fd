// Point-to-point synchronization. Conditions are evaluated here, and Go does the sleeping.
#include <sched.h>

#include "checker.h"
#include "direct.h"

enum { SPINS = 200 };

// ordinal loads element i as an unsigned word that sorts as the element does.
INLINE uint64_t ordinal(const struct wait_set *w, const void *array, size_t i) {
    uint64_t bits;
    switch (w->width) {
    case 2: bits = (uint64_t)__atomic_load_n((const uint16_t *)array + i, __ATOMIC_SEQ_CST) << 48; break;
    case 4: bits = (uint64_t)__atomic_load_n((const uint32_t *)array + i, __ATOMIC_SEQ_CST) << 32; break;
    default: bits = __atomic_load_n((const uint64_t *)array + i, __ATOMIC_SEQ_CST);
    }
    return bits ^ (uint64_t)w->is_signed << 63;
}

INLINE bool holds(struct wait_set *w, size_t i) {
    uint64_t have = w->seen = ordinal(w, w->ivars, i), want = ordinal(w, w->values, i * w->values_step);
    switch (w->cmp) {
    case SHMEM_CMP_EQ: return have == want;
    case SHMEM_CMP_NE: return have != want;
    case SHMEM_CMP_GT: return have > want;
    case SHMEM_CMP_GE: return have >= want;
    case SHMEM_CMP_LT: return have < want;
    default: return have <= want;
    }
}

INLINE bool included(const struct wait_set *w, size_t i) { return !w->status || w->status[i] == 0; }

// A wait does not look again at the variables that it has seen satisfied, which may change afterwards.
static bool all_hold(struct wait_set *w) {
    for (; w->next < w->count; w->next++)
        if (included(w, w->next) && !holds(w, w->next)) return false;
    w->result = 1;
    return true;
}

// Every satisfied variable must be reported in time. A rotating start could stay in step with the caller's loop,
// so the start is pseudo-random.
static size_t fair_start(size_t count) {
    static __thread uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned __int128)state * count >> 64;
}

static bool any_holds(struct wait_set *w) {
    bool empty = true;
    w->result = SIZE_MAX;
    for (size_t left = w->count, i = fair_start(w->count); left > 0; left--, i = i + 1 < w->count ? i + 1 : 0) {
        if (!included(w, i)) continue;
        empty = false;
        if (holds(w, i)) {
            w->result = i;
            return true;
        }
    }
    return empty;
}

static bool some_hold(struct wait_set *w) {
    bool empty = true;
    w->result = 0;
    for (size_t i = 0; i < w->count; i++) {
        if (!included(w, i)) continue;
        empty = false;
        if (holds(w, i)) w->indices[w->result++] = i;
    }
    return empty || w->result > 0;
}

bool farside_satisfied(struct wait_set *w) {
    switch (w->quantifier) {
    case ALL: return all_hold(w);
    case ANY: return any_holds(w);
    default: return some_hold(w);
    }
}

INLINE void check(routine_name routine, const struct wait_set *w) {
    if (UNLIKELY(w->cmp < SHMEM_CMP_EQ || w->cmp > SHMEM_CMP_LE)) farside_misuse(routine, "%d is not a SHMEM_CMP_ constant", w->cmp);
    if (w->count == 0) return;
    size_t bytes = bytes_of(w->count, w->width);
    if (UNLIKELY(segment_of(w->ivars, bytes) == SEGMENTS || ((uintptr_t)w->ivars & (w->width - 1)) != 0)) {
        farside_check_running(routine);
        farside_check_symmetric(routine, w->ivars, bytes);
        farside_check_aligned(routine, w->ivars, w->width);
    }
    if (UNLIKELY(!w->values || (w->quantifier == SOME && !w->indices)))
        farside_misuse(routine, "%s is a null pointer", w->values ? "indices" : "cmp_values");
}

INLINE bool needs_polling(const void *ivars) {
    return farside_job.polls || (UNLIKELY(farside_job.globals_served) && segment_of(ivars, 1) == GLOBALS);
}

// show_checker names the variables that have satisfied a wait or a test.
static __attribute__((cold, noinline)) void show_checker(const struct wait_set *w) {
    const char *ivars = w->ivars;
    if (w->quantifier == ANY && w->result != SIZE_MAX) farside_saw(ivars + w->result * w->width, w->width);
    for (size_t i = 0; w->quantifier == SOME && i < w->result; i++) farside_saw(ivars + w->indices[i] * w->width, w->width);
    for (size_t i = 0; w->quantifier == ALL && i < w->count; i++)
        if (included(w, i)) farside_saw(ivars + i * w->width, w->width);
}

size_t farside_wait(routine_name routine, struct wait_set *w) {
    check(routine, w);
    for (int spins = needs_polling(w->ivars) || farside_job.oversubscribed ? 0 : SPINS; !farside_satisfied(w); relax()) {
        if (spins-- == 0) {
            farside_go_wait(routine, w);
            break;
        }
    }
    if (UNLIKELY(farside_checking)) show_checker(w);
    return w->result;
}

// make_progress is for a caller that polls, and whose peers may need its messages or its CPU.
static void make_progress(routine_name routine, const void *ivars) {
    if (needs_polling(ivars)) farside_go_poll(routine);
    if (farside_job.oversubscribed) sched_yield();
}

size_t farside_test(routine_name routine, struct wait_set *w) {
    check(routine, w);
    if (!farside_satisfied(w))
        make_progress(routine, w->ivars);
    else if (UNLIKELY(farside_checking))
        show_checker(w);
    return w->result;
}

#define ONE(T, ivar, cmp, value) WAIT_SET(T, ALL, ivar, 1, NULL, NULL, cmp, &(T){value}, 0)

ROUTINE(uint64_t, shmem_signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value) {
    struct wait_set *w = ONE(uint64_t, sig_addr, cmp, cmp_value);
    farside_wait(__func__, w);
    return w->seen;
}

ROUTINE(uint64_t, shmem_signal_fetch, const uint64_t *sig_addr) {
    check(__func__, ONE(uint64_t, sig_addr, SHMEM_CMP_EQ, 0));
    if (needs_polling(sig_addr)) farside_go_poll(__func__);
    uint64_t signal = __atomic_load_n(sig_addr, __ATOMIC_SEQ_CST);
    if (UNLIKELY(farside_checking)) farside_saw(sig_addr, sizeof *sig_addr);
    return signal;
}

ROUTINE(void, shmem_wait_until, long *ivar, int cmp, long cmp_value) { farside_wait(__func__, ONE(long, ivar, cmp, cmp_value)); }
ROUTINE(void, shmem_wait, long *ivar, long cmp_value) { farside_wait(__func__, ONE(long, ivar, SHMEM_CMP_NE, cmp_value)); }
