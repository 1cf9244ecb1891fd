// The communication calls. Each verb has one body, which its plain, request and large-count forms share.
#include "direct.h"

// An operation on the direct path is complete when it returns. No flush need follow a request, so its loads are ordered here.
INLINE int done(MPI_Request *request) { return request && complete(false) ? make_request(0, request) : MPI_SUCCESS; }

static __attribute__((noinline)) int any_transfer(const char *routine, struct window *w, const struct transfer *t) {
    return direct_transfer(w, t) || fast_box_transfer(w, t) ? done(t->request) : transfer(routine, w, t);
}

// Every field is given, or the compiler would first clear them all with a string instruction.
#define TRANSFER(verb, origin, result, op) (&(struct transfer){verb, origin, result, target, NULL, rank, disp, op, request})
#define NO_BUFFER {NULL, 0, MPI_DATATYPE_NULL}

INLINE int put(const char *routine, struct window *w, struct buffer origin, int rank, MPI_Aint disp, struct buffer target, MPI_Request *request) {
    if (LIKELY(direct_put(w, origin, rank, disp, target, needs_of(request)))) return done(request);
    return any_transfer(routine, w, TRANSFER(VERB_PUT, origin, NO_BUFFER, MPI_OP_NULL));
}

INLINE int get(const char *routine, struct window *w, struct buffer result, int rank, MPI_Aint disp, struct buffer target, MPI_Request *request) {
    if (LIKELY(direct_get(w, result, rank, disp, target, needs_of(request)))) return done(request);
    return any_transfer(routine, w, TRANSFER(VERB_GET, NO_BUFFER, result, MPI_OP_NULL));
}

INLINE int accumulate(const char *routine, struct window *w, struct buffer origin, int rank, MPI_Aint disp, struct buffer target, MPI_Op op,
                      MPI_Request *request) {
    if (LIKELY(direct_accumulate(w, origin, NULL, rank, disp, target, op, needs_of(request)))) return done(request);
    return any_transfer(routine, w, TRANSFER(VERB_ACCUMULATE, origin, NO_BUFFER, op));
}

INLINE int get_accumulate(const char *routine, struct window *w, struct buffer origin, struct buffer result, int rank, MPI_Aint disp,
                          struct buffer target, MPI_Op op, MPI_Request *request) {
    if (LIKELY(direct_accumulate(w, origin, &result, rank, disp, target, op, needs_of(request)))) return done(request);
    return any_transfer(routine, w, TRANSFER(VERB_GET_ACCUMULATE, origin, result, op));
}

static int no_request(const char *routine, struct window *w) {
    return raise_error(routine, w, fault(CLASS_ARG, "the pointer for the request is null"));
}

// The parameters that the calls have in common, as they are declared, as the host takes them, and as a body does.
#define BUFFER_PARAMETERS(name, qualifier, count) qualifier void *name, count name##_count, MPI_Datatype name##_type
#define BUFFER_ARGUMENTS(name) name, name##_count, name##_type
#define BUFFER(name) (struct buffer){BUFFER_ARGUMENTS(name)}
#define TARGET_PARAMETERS(count) int rank, MPI_Aint disp, count target_count, MPI_Datatype target_type
#define TARGET_ARGUMENTS rank, disp, target_count, target_type
#define TARGET rank, disp, (struct buffer){NULL, target_count, target_type}

#define LIST(...) __VA_ARGS__

// A shortcut may return from a plain call before anything else is looked at.
#define NO_SHORTCUT
#define PUT_WORD    \
    struct place p; \
    if (LIKELY(direct_word(win, BUFFER(origin), TARGET, &p))) return memmove(p.at, origin, 8), wrote(p, 8);
#define GET_WORD    \
    struct place p; \
    if (LIKELY(direct_word(win, BUFFER(result), TARGET, &p))) return memmove(result, p.at, 8), MPI_SUCCESS;

// APART keeps a function's arguments as they are declared, so that a shortcut's call of it is a jump.
#if defined __GNUC__ && !defined __clang__
#define APART static __attribute__((noinline, noclone))
#else
#define APART static __attribute__((noinline))
#endif

// FORMS defines a call, and its form with a request.
#define FORMS(plain, requesting, body, shortcut, parameters, host_arguments, body_arguments)             \
    APART int any_##plain(LIST parameters, MPI_Win win) {                                                \
        struct window *w = window_of(win);                                                               \
        return LIKELY(w) ? body(#plain, w, LIST body_arguments, NULL) : P##plain(LIST host_arguments, win); \
    }                                                                                                    \
    int plain(LIST parameters, MPI_Win win) {                                                            \
        shortcut return any_##plain(LIST host_arguments, win);                                           \
    }                                                                                                    \
    int requesting(LIST parameters, MPI_Win win, MPI_Request *request) {                                      \
        struct window *w = window_of(win);                                                                    \
        if (!w) return P##requesting(LIST host_arguments, win, request);                                      \
        return request ? body(__func__, w, LIST body_arguments, request) : no_request(__func__, w);           \
    }

#define OPERATIONS(suffix, count)                                                                                             \
    FORMS(MPI_Put##suffix, MPI_Rput##suffix, put, PUT_WORD, (BUFFER_PARAMETERS(origin, const, count), TARGET_PARAMETERS(count)),      \
          (BUFFER_ARGUMENTS(origin), TARGET_ARGUMENTS), (BUFFER(origin), TARGET))                                             \
    FORMS(MPI_Get##suffix, MPI_Rget##suffix, get, GET_WORD, (BUFFER_PARAMETERS(result, , count), TARGET_PARAMETERS(count)),      \
          (BUFFER_ARGUMENTS(result), TARGET_ARGUMENTS), (BUFFER(result), TARGET))                                             \
    FORMS(MPI_Accumulate##suffix, MPI_Raccumulate##suffix, accumulate, NO_SHORTCUT,                                           \
          (BUFFER_PARAMETERS(origin, const, count), TARGET_PARAMETERS(count), MPI_Op op),                                     \
          (BUFFER_ARGUMENTS(origin), TARGET_ARGUMENTS, op), (BUFFER(origin), TARGET, op))                                     \
    FORMS(MPI_Get_accumulate##suffix, MPI_Rget_accumulate##suffix, get_accumulate, NO_SHORTCUT,                               \
          (BUFFER_PARAMETERS(origin, const, count), BUFFER_PARAMETERS(result, , count), TARGET_PARAMETERS(count), MPI_Op op), \
          (BUFFER_ARGUMENTS(origin), BUFFER_ARGUMENTS(result), TARGET_ARGUMENTS, op), (BUFFER(origin), BUFFER(result), TARGET, op))

OPERATIONS(, int)
#if HAVE_LARGE_COUNTS
OPERATIONS(_c, MPI_Count)
#endif

APART int any_fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op, MPI_Win win) {
    struct window *w = window_of(win);
    if (UNLIKELY(!w)) return PMPI_Fetch_and_op(origin, result, type, rank, disp, op, win);
    if (LIKELY(direct_fetch_and_op(w, origin, result, type, rank, disp, op))) return MPI_SUCCESS;
    if (op == MPI_SUM && fast_box_count(w, origin, result, type, rank, disp)) return MPI_SUCCESS;
    return transfer("MPI_Fetch_and_op", w,
                    &(struct transfer){VERB_FETCH_AND_OP, {origin, 1, type}, {result, 1, type}, {NULL, 1, type}, .rank = rank, .disp = disp, .op = op});
}

int MPI_Fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op, MPI_Win win) {
    struct place p;
    if (LIKELY(op == MPI_SUM && direct_count(win, origin, result, type, rank, disp, &p))) return wrote(p, 8);
    return any_fetch_and_op(origin, result, type, rank, disp, op, win);
}

int MPI_Compare_and_swap(const void *origin, const void *compare, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Win win) {
    struct window *w = window_of(win);
    if (UNLIKELY(!w)) return PMPI_Compare_and_swap(origin, compare, result, type, rank, disp, win);
    if (LIKELY(direct_compare_and_swap(w, origin, compare, result, type, rank, disp))) return MPI_SUCCESS;
    return transfer(__func__, w,
                    &(struct transfer){VERB_COMPARE_AND_SWAP, {origin, 1, type}, {result, 1, type}, {NULL, 1, type}, compare, .rank = rank, .disp = disp});
}
