// Short operations on a neighbour's memory that cannot be mapped, while that neighbour waits in its MPI.
// internal/engine/direct/fastbox.go tells the protocol. As on the direct path, an operation is complete when it returns.
#include "direct.h"

// A reply takes well under a microsecond, unless the owner has lost its CPU or is busy with a long request.
enum { PATIENCE = 256 };

// An operation here takes a round trip, where Go would let several share a message. So only a thread's first since its
// last flush may come, which is likely to be the only one.
static bool first_since_flush(void) {
    static THREAD_LOCAL unsigned char polls_before;
    bool first = polls != polls_before;
    polls_before = polls;
    return first;
}

// box_of returns NULL while the target's control words are not mapped. Mapping them takes system calls and address
// space, so that is left until the target has had a hundred operations.
static struct fast_box *box_of(struct window *w, int rank) {
    enum { EARNED = 100 };
    struct direct_target *t = &w->direct.targets[(uint32_t)rank - w->direct.first];
    struct control *owner = LOAD(t->owner_gate);
    if (owner) return &owner->fast_box;
    if (LOAD(&t->boxless) < EARNED && __atomic_add_fetch(&t->boxless, 1, __ATOMIC_RELAXED) == EARNED) GO(map_owner, w->go, rank);
    return NULL;
}

// address_request fills in where the bytes are, if they are all in the window.
static bool address_request(struct fast_request *r, const struct direct_target *t, MPI_Aint disp) {
    if (t->lookups) {
        struct attachment a;
        if (!latest_attachment(t, disp, r->length, &a)) return false;
        r->key = a.key, r->offset = disp - a.start;
        return true;
    }
    r->key = t->key;
    return !__builtin_mul_overflow(disp, (int64_t)t->unit, &r->offset) && r->offset >= 0 && (uint64_t)r->offset + r->length <= t->size;
}

enum fate { ANSWERED, WITHDRAWN, OWNER_LOST };

static enum fate await_reply(struct window *w, const struct direct_target *t, struct fast_box *box, uint64_t number) {
    for (int64_t looks = 0; LOAD(&box->answered) != number; looks++, relax()) {
        bool lost;
        if ((looks >= PATIENCE || !LOAD(&box->servers)) && SWAP_IF(&box->posted, number, 0)) return WITHDRAWN;
        if (looks >= STALL_AFTER && (GO(stalled, w->go, t->holder, &lost) || lost)) return OWNER_LOST;
    }
    return ANSWERED;
}

// Accumulates keep their order, since none is in flight while the window is idle. data and result may be NULL.
static bool ask(struct window *w, int rank, MPI_Aint disp, enum fast_op op, int64_t bytes, const void *data, void *result, uint32_t needs) {
    const struct direct_target *t = target_of(w, rank);
    if (!t || bytes <= 0 || bytes > FAST_BYTES || !first_since_flush() || !idle(w)) return false;
    struct fast_box *box = box_of(w, rank);
    if (!box || !LOAD(&box->servers)) return false;
    struct fast_request r = {.op = op, .length = bytes};
    if (!address_request(&r, t, disp) || !enter_epoch(w, t, needs) || !SWAP_IF(&box->claim, 0, 1)) return false;

    if (data) move(r.data, data, bytes);
    uint64_t number = ++box->sequence;
    box->request = r;
    __atomic_store_n(&box->posted, number, __ATOMIC_RELEASE);
    enum fate fate = await_reply(w, t, box, number);
    if (fate == OWNER_LOST) return false; // the job has failed. The claim stays, since the owner may still be reading.
    bool done = fate == ANSWERED && !box->refused;
    if (done && result) move(result, box->fetched, bytes);
    __atomic_store_n(&box->claim, 0, __ATOMIC_RELEASE);
    return done;
}

bool fast_box_transfer(struct window *w, const struct transfer *t) {
    if (t->verb > VERB_GET) return false;
    bool puts = t->verb == VERB_PUT;
    int64_t bytes = dense_bytes(dense_type(t->target.type), puts ? t->origin : t->result, t->target);
    return ask(w, t->rank, t->disp, puts ? FAST_PUT : FAST_GET, bytes, t->origin.address, (void *)t->result.address, needs_of(t->request));
}

bool fast_box_count(struct window *w, const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp) {
    return is_counter(type) && is_memory(origin) && is_memory(result) && ask(w, rank, disp, FAST_FETCH_ADD, 8, origin, result, MAY_ACCESS);
}
