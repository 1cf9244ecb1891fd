// Hands an operation to Go, in the simplest terms that describe it.
#include "layer.h"

// No memory lies below this address, and Go must not be given one for a pointer.
enum { FIRST_ADDRESS = 4096 };

// to_side describes a buffer, or the target. Contiguous data needs no type of Go's: for a put or a get it is bytes,
// which match any type, as they do in MPIs that check nothing.
static enum error_class to_side(struct side *side, const struct buffer *b, enum verb verb, bool is_target) {
    if (b->count < 0) return fault(CLASS_COUNT, "a count of %lld", (long long)b->count);
    if (b->count == 0 && b->type == MPI_DATATYPE_NULL) return *side = (struct side){.type = BASIC_BYTE}, CLASS_NONE;
    struct datatype *t = datatype_of(b->type);
    if (!t) return CLASS_TYPE;
    int64_t bytes;
    if (__builtin_mul_overflow(b->count, t->size, &bytes)) return fault(CLASS_COUNT, "%lld elements of %lld bytes", (long long)b->count, (long long)t->size);
    if (verb >= VERB_FETCH_AND_OP && !t->predefined) return fault(CLASS_TYPE, "the call takes only a predefined datatype");

    uintptr_t address = (uintptr_t)b->address;
    if (!is_target && bytes > 0 && address + t->true_lb < FIRST_ADDRESS) return fault(CLASS_BUFFER, "a buffer is a null pointer");
    enum basic unit = verb <= VERB_GET || t->layout.basic == BASIC_MIXED ? BASIC_BYTE : t->layout.basic;
    bool contiguous = t->dense || (b->count == 1 && t->layout.levels == 0);
    if (bytes == 0) {
        *side = (struct side){.type = unit};
    } else if (contiguous && (!is_target || t->layout.offset == 0)) {
        *side = (struct side){(void *)(address + t->layout.offset), unit == BASIC_BYTE ? bytes : bytes / basic_size(unit), unit, NULL, 0};
    } else {
        *side = (struct side){(void *)address, b->count, t->go, t->go ? NULL : &t->layout, t->extent};
    }
    return CLASS_NONE;
}

static struct side none_of(const struct side *like) { return (struct side){NULL, 0, like->type, like->layout, like->extent}; }

static enum error_class to_operation(struct operation *o, const struct transfer *t) {
    bool combines = t->verb >= VERB_ACCUMULATE && t->verb <= VERB_FETCH_AND_OP;
    o->verb = t->verb, o->op = combines ? op_of(t->op) : RMA_REPLACE, o->rank = go_rank(t->rank), o->disp = t->disp;
    o->compare = (void *)t->compare, o->with_request = t->request, o->request = 0;
    if (o->op == RMA_OPS) return fault(CLASS_OP, "the operation is not one of MPI's predefined ones");
    enum error_class error = to_side(&o->target, &t->target, t->verb, true);
    if (error) return error;

    // MPI ignores the buffers of an operation on no process, and lets a fetch of nothing name any.
    o->origin = o->result = none_of(&o->target);
    if (o->rank == NULL_RANK) {
        o->verb = t->verb == VERB_GET ? VERB_GET : VERB_PUT;
        o->origin = o->result = o->target = (struct side){.type = BASIC_BYTE};
        return CLASS_NONE;
    }
    if (t->verb != VERB_GET && o->op != RMA_NO_OP) error = to_side(&o->origin, &t->origin, t->verb, false);
    if (!error && t->verb != VERB_PUT && t->verb != VERB_ACCUMULATE) error = to_side(&o->result, &t->result, t->verb, false);
    if (o->target.count == 0) o->result = o->target;
    if (o->origin.count == 0) o->origin = none_of(&o->target);
    if (!error && t->verb == VERB_COMPARE_AND_SWAP && (uintptr_t)t->compare < FIRST_ADDRESS) error = fault(CLASS_BUFFER, "a buffer is a null pointer");
    return error;
}

int transfer(const char *routine, struct window *w, const struct transfer *t) {
    struct operation o;
    enum error_class error = to_operation(&o, t);
    o.routine = routine;
    if (!error) error = GO(operate, w->go, &o);
    if (!error) return t->request ? make_request(o.request, t->request) : MPI_SUCCESS;
    if (t->request) *t->request = MPI_REQUEST_NULL;
    return raise_error(routine, w, error);
}
