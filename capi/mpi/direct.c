// The direct path's operations that are not inlined. direct.h tells the steps.
#include "direct.h"

#include <stdlib.h>

void direct_open(struct window *w) { GO(open_direct, w->go, &w->direct); }

void direct_close(struct window *w) {
    free(w->direct.targets);
    w->direct = (struct direct_window){0};
}

// Of a dynamic window, C sees the attachment of each target that Go used last. internal/foreign tells why it reads it so.
bool latest_attachment(const struct direct_target *t, uint64_t address, uint64_t bytes, struct attachment *a) {
    const struct lookups *known = t->lookups ? LOAD(t->lookups) : NULL;
    if (!known) return false;
    uint64_t version = LOAD(&known->version);
    const struct attachment *latest = LOAD(&known->latest);
    if (!latest) return false;
    *a = (struct attachment){LOAD(&latest->start), LOAD(&latest->end), LOAD(&latest->gate), LOAD(&latest->offset), LOAD(&latest->key)};
    return LOAD(&known->version) == version && address >= a->start && address < a->end && bytes <= a->end - address;
}

struct place direct_attached(const struct direct_target *t, uint64_t address, uint64_t bytes) {
    struct attachment a;
    if (!latest_attachment(t, address, bytes, &a)) return (struct place){0};
    struct control *owner = LOAD(a.gate);
    return (struct place){(char *)((uintptr_t)owner + a.offset + (address - a.start)), owner};
}

int direct_wake(struct control *owner, const char *at, int64_t bytes) {
    uint64_t address = owner_address(owner, at);
    if (address < LOAD(&owner->watch.hi) && address + bytes > LOAD(&owner->watch.lo)) GO(wake, owner, address, bytes);
    return MPI_SUCCESS;
}

static bool take_held_stripe(struct window *w, uint32_t *word) {
    for (int64_t looks = 0;; looks++) {
        uint32_t holder = LOAD(word);
        bool take = holder == 0;
        if (!take && looks >= STALL_AFTER && GO(stalled, w->go, holder, &take)) return false;
        if (take && SWAP_IF(word, holder, w->direct.holder)) return true;
    }
}

// A turn is the stripes of a range that reaches into at most two spans. second is NULL if one is enough.
struct turn {
    uint32_t *first, *second;
};

INLINE bool take_stripe(struct window *w, uint32_t *word) { return LIKELY(SWAP_IF(word, 0, w->direct.holder)) || take_held_stripe(w, word); }

INLINE bool begin_turn(struct window *w, struct control *owner, uint64_t address, int64_t bytes, struct turn *turn) {
    uint64_t i = STRIPE_INDEX(address), j = STRIPE_INDEX(address + bytes - 1);
    *turn = (struct turn){&owner->stripes[i < j ? i : j].holder, i == j ? NULL : &owner->stripes[i < j ? j : i].holder};
    if (!take_stripe(w, turn->first)) return false;
    if (LIKELY(!turn->second) || take_stripe(w, turn->second)) return true;
    release_stripe(turn->first);
    return false;
}

INLINE void end_turn(struct turn turn) {
    release_stripe(turn.first);
    if (UNLIKELY(turn.second)) release_stripe(turn.second);
}

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

INLINE int64_t span_room(uint64_t address) { return SPAN_SIZE - address % SPAN_SIZE; }

// turn_bytes returns how much of a block to update in one turn. An element that straddles two spans has one of its own.
INLINE int64_t turn_bytes(uint64_t address, int64_t bytes, enum basic basic) {
    if (LIKELY(bytes <= span_room(address))) return bytes;
    int64_t size = basic_size(basic), whole = span_room(address) / size * size;
    return whole ? whole : size;
}

// Rows are blocks of one length, a stride apart.
struct rows {
    char *at;
    int64_t stride;
};

#define MOVE_ROWS(bytes) \
    for (; count > 0; count--, to.at += to.stride, from.at += from.stride) memmove(to.at, from.at, bytes)

INLINE void move_rows(struct rows to, struct rows from, int64_t bytes, int64_t count) {
    if (bytes == 8) MOVE_ROWS(8);
    else if (bytes == 4) MOVE_ROWS(4);
    else if (bytes == 16) MOVE_ROWS(16);
    else if (count > 1 && bytes >= SHORT_ROW && bytes <= LONG_ROW) direct_copy(to.at, to.stride, from.at, from.stride, bytes, count);
    else MOVE_ROWS(bytes);
}

// update_rows runs in a turn. fetched is at NULL unless the call fetches.
INLINE void update_rows(enum basic basic, enum rma_op op, struct rows target, struct rows operands, struct rows fetched, int64_t bytes, int64_t count) {
    if (fetched.at) move_rows(fetched, target, bytes, count);
    if (op == RMA_REPLACE) move_rows(target, operands, bytes, count);
    else if (op != RMA_NO_OP) direct_kernels[basic][op](target.at, target.stride, operands.at, operands.stride, bytes, count);
}

bool direct_update(struct window *w, struct place p, int64_t bytes, enum basic basic, enum rma_op op, const char *operands, char *fetched) {
    uint64_t address = owner_address(p.control, p.at);
    for (int64_t done = 0, n; done < bytes; done += n) {
        struct turn turn;
        n = turn_bytes(address + done, bytes - done, basic);
        if (UNLIKELY(!begin_turn(w, p.control, address + done, n, &turn))) return false;
        update_rows(basic, op, (struct rows){p.at + done, 0}, (struct rows){op == RMA_NO_OP ? NULL : (char *)operands + done, 0},
                    (struct rows){fetched ? fetched + done : NULL, 0}, n, 1);
        end_turn(turn);
    }
    if (op != RMA_NO_OP) wrote(p, bytes);
    return true;
}

bool direct_fetch_and_op(struct window *w, const void *origin, void *result, MPI_Datatype handle, int rank, MPI_Aint disp, MPI_Op mpi_op) {
    const struct datatype *type = dense_type(handle);
    enum rma_op op = op_of(mpi_op);
    char operand[MAX_ELEMENT]; // programs give one buffer for both
    struct place p;
    if (!type || !type->predefined || (uint64_t)type->size - 1 >= sizeof operand || !is_memory(result) || (op != RMA_NO_OP && !is_memory(origin)) ||
        !combines(type->layout.basic, op, true) || !reach(w, rank, disp, 0, type->size, MAY_ACCESS, &p))
        return false;
    if (op != RMA_NO_OP) move(operand, origin, type->size);
    return direct_update(w, p, type->size, type->layout.basic, op, operand, result);
}

bool direct_compare_and_swap(struct window *w, const void *origin, const void *compare, void *result, MPI_Datatype handle, int rank, MPI_Aint disp) {
    const struct datatype *type = dense_type(handle);
    if (!type || !type->predefined || !is_memory(origin) || !is_memory(compare) || !is_memory(result)) return false;
    enum basic basic = type->layout.basic;
    bool swappable = (basic >= BASIC_INT8 && basic <= BASIC_UINT64) || basic == BASIC_BOOL || (basic == BASIC_BYTE && type->size == 1);
    struct place p;
    struct turn turn;
    if (!swappable || !reach(w, rank, disp, 0, type->size, MAY_ACCESS, &p)) return false;
    uint64_t old = 0, expected = 0;
    move(&expected, compare, type->size);
    if (!begin_turn(w, p.control, owner_address(p.control, p.at), type->size, &turn)) return false;
    move(&old, p.at, type->size);
    if (old == expected) move(p.at, origin, type->size);
    end_turn(turn);
    move(result, &old, type->size);
    wrote(p, type->size);
    return true;
}

// A cursor goes through the blocks of one end of an operation. Its levels are the datatype's, and then the count's.
struct cursor {
    char *block_at; // the current block
    int64_t block, within;
    int levels;
    struct level level[MAX_LEVELS + 1];
    int64_t index[MAX_LEVELS + 1];

    enum basic basic;
    int64_t lo, span, bytes; // its data lies in span bytes, lo from its address
};

// start_cursor takes only layouts that rise: each level's stride clears all that is inside it. They name no byte twice.
static bool start_cursor(struct cursor *c, const struct buffer *b) {
    if (b->count <= 0) return false;
    struct datatype room;
    const struct datatype *type = kept_datatype(b->type);
    if (!type) type = translate_for_one_call(b->type, &room);
    if (!type || type->layout.levels == IRREGULAR || type->size <= 0 || __builtin_mul_overflow(b->count, type->size, &c->bytes)) return false;
    const struct layout *l = &type->layout;
    c->basic = l->basic, c->lo = l->offset, c->span = c->block = l->block, c->within = 0, c->levels = 0;
    for (int i = 0; i < l->levels + (b->count > 1); i++) {
        struct level next = i < l->levels ? l->level[i] : (struct level){b->count, type->extent};
        int64_t reach;
        if (next.stride < c->span || __builtin_mul_overflow(next.count - 1, next.stride, &reach) || __builtin_add_overflow(c->span, reach, &c->span))
            return false;
        if (c->levels == 0 && next.stride == c->block) c->block = c->span;
        else c->index[c->levels] = 0, c->level[c->levels++] = next;
    }
    c->block_at = (char *)((uintptr_t)b->address + c->lo);
    return true;
}

INLINE int64_t left_in_block(const struct cursor *c) { return c->block - c->within; }

// rows_of returns the next rows of that many bytes, and lowers count to how many are evenly spaced.
INLINE struct rows rows_of(const struct cursor *c, int64_t bytes, int64_t *count) {
    if (bytes == c->block && c->levels > 0) {
        *count = least(*count, c->level[0].count - c->index[0]);
        return (struct rows){c->block_at, c->level[0].stride};
    }
    *count = least(*count, left_in_block(c) / bytes);
    return (struct rows){c->block_at + c->within, bytes};
}

INLINE void skip_rows(struct cursor *c, int64_t bytes, int64_t count) {
    if (bytes != c->block) {
        if ((c->within += bytes * count) < c->block) return;
        c->within = 0, count = 1;
    }
    for (int i = 0; i < c->levels; i++, count = 1) {
        const struct level *l = &c->level[i];
        if (c->index[i] + count < l->count) {
            c->index[i] += count, c->block_at += count * l->stride;
            return;
        }
        c->block_at -= c->index[i] * l->stride, c->index[i] = 0;
    }
}

static void copy_all(struct cursor *to, struct cursor *from) {
    for (int64_t left = from->bytes; left > 0;) {
        int64_t bytes = least(left_in_block(to), left_in_block(from)), count = INT64_MAX;
        struct rows to_rows = rows_of(to, bytes, &count), from_rows = rows_of(from, bytes, &count);
        move_rows(to_rows, from_rows, bytes, count);
        skip_rows(to, bytes, count), skip_rows(from, bytes, count);
        left -= bytes * count;
    }
}

// update_all gives each turn as many rows as lie in one span. origin and result may be NULL.
static bool update_all(struct window *w, struct control *owner, enum rma_op op, struct cursor *target, struct cursor *origin, struct cursor *result) {
    for (int64_t left = target->bytes; left > 0;) {
        uint64_t address = owner_address(owner, target->block_at + target->within);
        int64_t bytes = turn_bytes(address, left_in_block(target), target->basic), count = INT64_MAX;
        if (origin) bytes = least(bytes, left_in_block(origin));
        if (result) bytes = least(bytes, left_in_block(result));
        struct rows rows = rows_of(target, bytes, &count), none = {0};
        struct rows operands = origin ? rows_of(origin, bytes, &count) : none, fetched = result ? rows_of(result, bytes, &count) : none;
        int64_t spare = span_room(address) - bytes;
        if ((count - 1) * rows.stride > spare) count = spare < 0 ? 1 : 1 + spare / rows.stride;
        struct turn turn;
        if (!begin_turn(w, owner, address, bytes, &turn)) return false;
        update_rows(target->basic, op, rows, operands, fetched, bytes, count);
        end_turn(turn);
        skip_rows(target, bytes, count);
        if (origin) skip_rows(origin, bytes, count);
        if (result) skip_rows(result, bytes, count);
        left -= bytes * count;
    }
    return true;
}

// start_local starts a cursor on a buffer that holds exactly the target's data. In a copy, contiguous data matches any type.
static bool start_local(struct cursor *c, const struct buffer *b, const struct cursor *target, bool copies) {
    return start_cursor(c, b) && is_memory(c->block_at) && c->bytes == target->bytes &&
           (c->basic == target->basic || (copies && (c->levels == 0 || target->levels == 0)));
}

bool direct_transfer(struct window *w, const struct transfer *t) {
    const struct direct_target *near = target_of(w, t->rank);
    if (t->verb > VERB_GET_ACCUMULATE || !near || (!near->lookups && !LOAD(near->gate))) return false;
    bool copies = t->verb == VERB_PUT || t->verb == VERB_GET, fetches = t->verb == VERB_GET || t->verb == VERB_GET_ACCUMULATE;
    enum rma_op op = !copies ? op_of(t->op) : fetches ? RMA_NO_OP : RMA_REPLACE;
    bool writes = op != RMA_NO_OP;
    struct cursor target, origin, result;
    struct place p;
    if (!start_cursor(&target, &t->target) || !combines(target.basic, op, fetches) ||
        (writes && !start_local(&origin, &t->origin, &target, copies)) || (fetches && !start_local(&result, &t->result, &target, copies)) ||
        !reach(w, t->rank, t->disp, target.lo, target.span, needs_of(t->request), &p))
        return false;
    target.block_at = p.at;
    if (t->verb == VERB_PUT) copy_all(&target, &origin);
    else if (t->verb == VERB_GET) copy_all(&result, &target);
    else if (!update_all(w, p.control, op, &target, writes ? &origin : NULL, fetches ? &result : NULL)) return false;
    if (writes) wrote(p, target.span);
    return true;
}
