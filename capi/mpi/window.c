// Making and freeing windows, and their memory.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "direct.h"

// FOR_HOST is what make_window returns, on all ranks, for a window that the host must make. No error code is negative.
enum { FOR_HOST = -1 };

static int leave_to_host(const char *routine, bool speaks, const char *obstacle) {
    static bool said;
    if (speaks && !__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))
        fprintf(stderr, "farside: %s: this window and others like it are left to the program's MPI, because %s\n", routine, obstacle);
    return FOR_HOST;
}

// A failure in osc reaches every rank, and so they can all ask whether one declined. A window that is served needs
// no collective of the host's.
static int settle_failure(const char *routine, MPI_Comm comm, enum error_class error, const char *obstacle) {
    int rank, first = INT_MAX;
    if (error == CLASS_RMA_SHARED && !obstacle) obstacle = "Farside cannot share memory among all its ranks";
    PMPI_Comm_rank(comm, &rank);
    if (error != CLASS_PROC_ABORTED) PMPI_Allreduce(&(int){obstacle ? rank : INT_MAX}, &first, 1, MPI_INT, MPI_MIN, comm);
    return first == INT_MAX ? raise_on_comm(routine, comm, error) : leave_to_host(routine, first == rank, obstacle);
}

static const char *obstacle_to(const struct window_args *args) {
    if (wants_device_memory(args->info)) return "its info asks for a GPU's memory";
    if (args->flavor == FLAVOR_CREATE && args->part.bytes > 0 && !cpu_reaches(args->part.base))
        return "its memory is a GPU's, or is not mapped";
    return NULL;
}

static void describe(struct window *w, MPI_Comm comm, const struct window_args *args) {
    static const int flavors[] = {[FLAVOR_CREATE] = MPI_WIN_FLAVOR_CREATE, [FLAVOR_ALLOCATE] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [FLAVOR_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC, [FLAVOR_SHARED] = MPI_WIN_FLAVOR_SHARED};
    PMPI_Comm_rank(comm, &w->rank);
    PMPI_Comm_size(comm, &w->size);
    PMPI_Comm_group(comm, &w->group);
    w->base = args->part.base;
    w->bytes = args->part.bytes;
    w->disp_unit = args->part.disp_unit <= INT_MAX ? (int)args->part.disp_unit : MPI_UNDEFINED;
    w->flavor = flavors[args->flavor];
    w->model = MPI_WIN_UNIFIED;
}

// baseptr is for the flavors that allocate. The host is left to report a bad communicator or a null pointer.
static int make_window(const char *routine, enum flavor flavor, struct part part, MPI_Info info, MPI_Comm comm, void **baseptr, MPI_Win *win) {
    bool allocates = flavor == FLAVOR_ALLOCATE || flavor == FLAVOR_SHARED;
    int inter, rank;
    if (comm == MPI_COMM_NULL || !win || (allocates && !baseptr) || PMPI_Comm_test_inter(comm, &inter) != MPI_SUCCESS || inter) return FOR_HOST;

    go_handle joined, made;
    const char *obstacle;
    enum error_class error = join(comm, &joined, &obstacle);
    if (error) return *win = MPI_WIN_NULL, raise_on_comm(routine, comm, error);
    if (!joined) return PMPI_Comm_rank(comm, &rank), leave_to_host(routine, rank == 0, obstacle);

    struct window_args args = {.flavor = flavor, .part = part, .info = pack_info(info)};
    struct window *w = NULL;
    if (!(obstacle = obstacle_to(&args)) && !(w = take_twin())) obstacle = "the MPI has no handle to give it";
    args.declined = obstacle;
    error = GO(make_window, joined, &args, &made);
    free(args.info.text);
    if (error) {
        if (w) release_twin(w);
        return *win = MPI_WIN_NULL, settle_failure(routine, comm, error, obstacle);
    }
    describe(w, comm, &args);
    w->go = made;
    direct_open(w);
    start_serving(w, flavor);
    if (allocates) *baseptr = w->base;
    *win = w->twin;
    return MPI_SUCCESS;
}

static int made_by_host(int code, const MPI_Win *win) {
    if (code == MPI_SUCCESS) await_handle(*win);
    return code;
}

#define CONSTRUCTORS(suffix, unit_type)                                                                                             \
    int MPI_Win_create##suffix(void *base, MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, MPI_Win *win) {             \
        int code = make_window(__func__, FLAVOR_CREATE, (struct part){base, size, unit}, info, comm, NULL, win);                    \
        return code == FOR_HOST ? made_by_host(PMPI_Win_create##suffix(base, size, unit, info, comm, win), win) : code;             \
    }                                                                                                                               \
    int MPI_Win_allocate##suffix(MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *baseptr, MPI_Win *win) {        \
        int code = make_window(__func__, FLAVOR_ALLOCATE, (struct part){NULL, size, unit}, info, comm, baseptr, win);               \
        return code == FOR_HOST ? made_by_host(PMPI_Win_allocate##suffix(size, unit, info, comm, baseptr, win), win) : code;        \
    }                                                                                                                               \
    int MPI_Win_allocate_shared##suffix(MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *baseptr, MPI_Win *win) { \
        int code = make_window(__func__, FLAVOR_SHARED, (struct part){NULL, size, unit}, info, comm, baseptr, win);                 \
        return code == FOR_HOST ? made_by_host(PMPI_Win_allocate_shared##suffix(size, unit, info, comm, baseptr, win), win) : code; \
    }

CONSTRUCTORS(, int)
#if HAVE_LARGE_COUNTS
CONSTRUCTORS(_c, MPI_Aint)
#endif

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win) {
    int code = make_window(__func__, FLAVOR_DYNAMIC, (struct part){MPI_BOTTOM, 0, 1}, info, comm, NULL, win);
    return code == FOR_HOST ? made_by_host(PMPI_Win_create_dynamic(info, comm, win), win) : code;
}

int MPI_Win_free(MPI_Win *win) {
    struct window *w = win ? window_of(*win) : NULL;
    if (!w) return PMPI_Win_free(win);
    if (w->go && w->flavor != MPI_WIN_FLAVOR_CREATE) forget_pages(w->base, w->bytes);
    enum error_class error = GO(free_window, w->go);
    if (error) return raise_error(__func__, w, error);
    w->go = 0;
    direct_close(w);
    stop_serving(w);
    reap_requests();
    MPI_Group group = w->group;
    int code = release_twin(w);
    PMPI_Group_free(&group);
    *win = MPI_WIN_NULL;
    return code;
}

int MPI_Win_attach(MPI_Win win, void *base, MPI_Aint size) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_attach(win, base, size);
    if (size < 0) return raise_error(__func__, w, fault(CLASS_SIZE, "a size of %ld bytes", (long)size));
    if (size > 0 && !cpu_reaches(base))
        return raise_error(__func__, w, fault(CLASS_RMA_ATTACH, "the memory at %p is a GPU's, or is not mapped. To leave a window to "
                                              "the program's MPI, name the GPU in its info key mpi_assert_memory_alloc_kinds", base));
    return outcome(__func__, w, GO(attach, w->go, base, size));
}

int MPI_Win_detach(MPI_Win win, const void *base) {
    struct window *w = window_of(win);
    return w ? outcome(__func__, w, GO(detach, w->go, (uintptr_t)base)) : PMPI_Win_detach(win, base);
}

#define SHARED_QUERY(suffix, unit_type)                                                                                      \
    int MPI_Win_shared_query##suffix(MPI_Win win, int rank, MPI_Aint *size, unit_type *unit, void *baseptr) {                \
        struct window *w = window_of(win);                                                                                   \
        if (!w) return PMPI_Win_shared_query##suffix(win, rank, size, unit, baseptr);                                        \
        if (!size || !unit || !baseptr) return raise_error(__func__, w, fault(CLASS_ARG, "a pointer for a result is null")); \
        struct part part;                                                                                                    \
        enum error_class error = GO(shared_query, w->go, go_rank(rank), &part);                                              \
        if (error) return raise_error(__func__, w, error);                                                                   \
        *size = part.bytes;                                                                                                  \
        *unit = (unit_type)part.disp_unit == part.disp_unit ? (unit_type)part.disp_unit : MPI_UNDEFINED;                     \
        *(void **)baseptr = part.base;                                                                                       \
        return MPI_SUCCESS;                                                                                                  \
    }

SHARED_QUERY(, int)
#if HAVE_LARGE_COUNTS
SHARED_QUERY(_c, MPI_Aint)
#endif
