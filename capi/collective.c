// Barriers, and short broadcasts, gathers and reductions, among PEs that share one collective area.
//
// Such a collective is one step: post the data and a flag, and read everyone's. A call into Go would cost more than
// that, so C takes the step itself, by the rules of coll.ForeignArea. Each PE decides for itself, call by call:
//
//  1. After a team's first collective, Go enters its area in the job's table.
//  2. After a collective that Go has run, C reads the packed signature from this PE's flag, and keeps it.
//     So C never packs one, and cannot differ from Go.
//  3. The next collective with those arguments runs here.
//  4. Whatever is out of the ordinary is left to Go, even after posting: a late member, a sleeper to wake, another
//     signature, a NaN. Go posts the same again. It takes the data from the area, since a member that has
//     finished may already be writing to the source.
#include <math.h>

#include "routine.h"

enum kind { SYNC = 1, BROADCAST, FCOLLECT, REDUCE };

enum { LONGEST = 1024 }; // bytes from each member

// A call is one PE's way through one collective.
struct call {
    routine_name routine;
    struct group group;
    uint64_t arguments; // all that the signature depends on; 0 if C cannot run the collective
    size_t n;

    struct area *area; // NULL if there is none yet
    struct step step;
    bool entered;
};

INLINE struct call call_of(routine_name routine, struct group g, enum kind kind, struct element e, unsigned detail, size_t n, bool possible) {
    uint64_t arguments = (uint64_t)detail << 32 | n << 16 | e.size << 8 | e.number << 4 | kind;
    return (struct call){routine, g, possible && n <= LONGEST ? arguments : 0, n, NULL, {0}, false};
}

// key_of returns 0 for a group that cannot have an area.
INLINE uint64_t key_of(struct group g) {
    if (!g.active_set) return g.team >> 63 ? 0 : g.team;
    if (g.start < 0 || (unsigned)g.log_stride > 30 || (unsigned)g.size > UINT16_MAX) return 0;
    return 1ULL << 63 | (uint64_t)g.start << 24 | (uint64_t)g.log_stride << 16 | (uint64_t)g.size;
}

INLINE int find(uint64_t key) {
    for (int i = 0; i < AREAS; i++)
        if (__atomic_load_n(&farside_job.area_keys[i], __ATOMIC_ACQUIRE) == key) return i;
    return -1;
}

INLINE void *posted_in(const struct call *c, uint64_t step, int member) {
    const struct area_layout *l = &c->area->layout;
    if (c->n <= l->flag_data) return flag_in(l, step, member) + 1;
    if (c->n <= l->slot_data) return (char *)l->slots[step & 1] + member * l->slot_size;
    return (char *)l->stages[step & 1] + member * l->stage_size;
}

INLINE void *posted(const struct call *c, int member) { return posted_in(c, c->step.number, member); }

INLINE struct known_signature *signature_of(const struct call *c) {
    return &c->area->signatures[c->arguments * 0x9e3779b97f4a7c15ULL >> 32 & (SIGNATURES - 1)];
}

// begin reports whether C may try the collective.
INLINE bool begin(struct call *c) {
    uint64_t key = key_of(c->group);
    int at = key && c->arguments ? find(key) : -1;
    if (at < 0) return false;
    c->area = &farside_job.areas[at];
    if (!c->area->layout.state || c->n > c->area->layout.stage_data) return false;
    c->entered = enter_step(&c->step, &c->area->layout);
    return c->entered && signature_of(c)->arguments == c->arguments;
}

// post copies *source to the area, and leaves it pointing there.
INLINE void post(struct call *c, const void **source) {
    void *mine = posted(c, c->area->layout.me);
    if (c->n == 8) memcpy(mine, *source, 8);
    else memcpy(mine, *source, c->n);
    *source = mine;
}

#define EACH_LINE(line, data, n) for (const char *line = (const char *)(data) - (uintptr_t)(data) % CACHE_LINE; line < (const char *)(data) + (n); line += CACHE_LINE)

// Once all have met, this member asks for the first few members' data all at once, and not a line at a time as it reads.
// Nobody reads the last step's data any more. The next is likely to be as long, so it claims its lines for that meanwhile.
INLINE bool all_meet(const struct call *c, bool all_post) {
    enum { PREFETCHED_MEMBERS = 4 };
    const struct area_layout *l = &c->area->layout;
    if (!meet_in_step(&c->step, signature_of(c)->packed, farside_job.oversubscribed ? 0 : STEP_SPINS)) return false;
    if (c->n <= l->flag_data) return true;
    for (int member = 0; all_post && member < l->members && member < PREFETCHED_MEMBERS; member++) {
        const void *data = posted(c, member);
        EACH_LINE(line, data, c->n) __builtin_prefetch(line);
    }
    const void *next = posted_in(c, c->step.number + 1, l->me);
    EACH_LINE(line, next, c->n) claim(line);
    return true;
}

// before_go and after_go surround Go's run of the collective, whose result after_go returns.
static void before_go(struct call *c) {
    if (c->entered) leave_step(&c->step, false);
}

static int after_go(struct call *c, int result) {
    uint64_t key = key_of(c->group);
    if (result != 0 || !key || !c->arguments || farside_job.polls) return result;
    if (!c->area && find(0) >= 0) farside_go_open_area(c->routine, c->group, key);
    struct step next;
    if (c->entered && enter_step(&next, &c->area->layout)) { // which owns the signatures too
        const struct area_layout *l = next.area;
        if (*l->step == c->step.number) *signature_of(c) = (struct known_signature){c->arguments, *flag_in(l, *l->step, l->me) & ~l->step_mask};
        leave_step(&next, false);
    }
    return result;
}

#define IN_GO(call, go) (before_go(call), after_go(call, go))

int farside_sync(routine_name routine, struct group g) {
    struct call c = call_of(routine, g, SYNC, BYTES, 0, 0, true);
    if (!begin(&c) || !all_meet(&c, false)) return IN_GO(&c, farside_go_sync(routine, g));
    leave_step(&c.step, true);
    return 0;
}

int farside_broadcast(routine_name routine, struct group g, struct element e, void *dest, const void *source, size_t n, int root) {
    struct call c = call_of(routine, g, BROADCAST, e, root, n, dest && source && n > 0);
    // A signature is known only for a root that Go has accepted.
    if (begin(&c)) {
        bool is_root = c.area->layout.me == root;
        if (is_root) post(&c, &source);
        if (all_meet(&c, false)) {
            if (!is_root || !g.active_set) memcpy(dest, posted(&c, root), n);
            leave_step(&c.step, true);
            return 0;
        }
    }
    return IN_GO(&c, farside_go_broadcast(routine, g, e, dest, source, n, root));
}

int farside_fcollect(routine_name routine, struct group g, struct element e, void *dest, const void *source, size_t n) {
    struct call c = call_of(routine, g, FCOLLECT, e, 0, n, dest && source && n > 0);
    if (!begin(&c) || (post(&c, &source), !all_meet(&c, true))) return IN_GO(&c, farside_go_fcollect(routine, g, e, dest, source, n));
    for (int member = 0; member < c.area->layout.members; member++) memcpy((char *)dest + member * n, posted(&c, member), n);
    leave_step(&c.step, true);
    return 0;
}

// An operation combines n bytes of a and b into out, which may be either. It returns false for a result
// whose bits could depend on who computes it: a NaN, or a choice between zeros of different signs.
typedef bool operation(void *out, const void *a, const void *b, size_t n);

#define OPERATION(name, T, result, certain)                                   \
    static bool name(void *out, const void *as, const void *bs, size_t n) { \
        int all_certain = 1;                                                  \
        _Pragma("omp simd reduction(&:all_certain)")                          \
        for (size_t i = 0; i < n / sizeof(T); i++) {                          \
            T a = ((const T *)as)[i], b = ((const T *)bs)[i], r = (result);   \
            all_certain &= (certain);                                         \
            ((T *)out)[i] = r;                                                \
        }                                                                     \
        return all_certain;                                                   \
    }
#define ORDERED(N, T, certain) OPERATION(max_##N, T, a < b ? b : a, certain) OPERATION(min_##N, T, b < a ? b : a, certain)
#define ARITHMETIC(N, T, certain) OPERATION(sum_##N, T, a + b, certain) OPERATION(prod_##N, T, a * b, certain)
#define REALS(N, T) ARITHMETIC(N, T, r == r) ORDERED(N, T, a < b || b < a || (a == b && !signbit(a) == !signbit(b)))
#define INTEGERS(N)                                                                        \
    ARITHMETIC(N, uint##N##_t, 1) ORDERED(N, uint##N##_t, 1) ORDERED(signed##N, int##N##_t, 1) \
    OPERATION(and_##N, uint##N##_t, a & b, 1) OPERATION(or_##N, uint##N##_t, a | b, 1) OPERATION(xor_##N, uint##N##_t, a ^ b, 1)
REALS(float, float) REALS(double, double) INTEGERS(32) INTEGERS(64)

#define NUMERIC(N, ordered) [OP_SUM] = sum_##N, [OP_PROD] = prod_##N, [OP_MAX] = max_##ordered, [OP_MIN] = min_##ordered
#define BITWISE(N) [OP_AND] = and_##N, [OP_OR] = or_##N, [OP_XOR] = xor_##N

// By the kind of number, and whether it has 8 bytes and not 4.
static operation *const operations[REAL + 1][2][OP_PROD + 1] = {
    [SIGNED] = {{NUMERIC(32, signed32), BITWISE(32)}, {NUMERIC(64, signed64), BITWISE(64)}},
    [UNSIGNED] = {{NUMERIC(32, 32), BITWISE(32)}, {NUMERIC(64, 64), BITWISE(64)}},
    [REAL] = {{NUMERIC(float, float)}, {NUMERIC(double, double)}},
};

// combine reduces a subtree of the one tree that package coll uses everywhere. That is a perfect binary one, whose
// first leaves are pairs of members. It returns where the result is, which may be out, or NULL if it is not certain.
static const void *combine(const struct call *c, operation *op, void *out, int leaf, int leaves, int pairs) {
    if (leaves == 1) {
        if (leaf >= pairs) return posted(c, leaf + pairs);
        return op(out, posted(c, 2 * leaf), posted(c, 2 * leaf + 1), c->n) ? out : NULL;
    }
    _Alignas(16) char second[LONGEST];
    const void *a = combine(c, op, out, leaf, leaves / 2, pairs);
    const void *b = combine(c, op, second, leaf + leaves / 2, leaves / 2, pairs);
    return a && b && op(out, a, b, c->n) ? out : NULL;
}

int farside_reduce(routine_name routine, struct group g, void *dest, const void *source, size_t n, struct reduction r) {
    bool ours = r.extent == TOTAL && r.number <= REAL && (r.size == 4 || r.size == 8) && n > 0 && n <= LONGEST;
    operation *op = ours ? operations[r.number][r.size == 8][r.op] : NULL;
    struct call c = call_of(routine, g, REDUCE, (struct element){r.size, r.number}, r.op, n * r.size, op && dest && source);
    if (begin(&c) && (post(&c, &source), all_meet(&c, true))) {
        _Alignas(16) char result[LONGEST];
        int members = c.area->layout.members, leaves = 1 << (31 - __builtin_clz(members));
        if (combine(&c, op, result, 0, leaves, members - leaves)) {
            memcpy(dest, result, c.n);
            leave_step(&c.step, true);
            return 0;
        }
    }
    return IN_GO(&c, farside_go_reduce(routine, g, dest, source, n, r));
}
