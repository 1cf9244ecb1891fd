// Fortran's mpif.h, mpi and mpi_f08.
//
// The host's bindings convert the arguments and call C, by a routine's MPI_ name or by its PMPI_ name. Both lead to the
// layer (loader/front.c), so the bindings serve as they are. The exception is attributes. Those go to the host's
// internals, because Fortran gets an attribute's value where C gets its address.
//
// So each host's way in is taken here. The host answers first, about the twin: it checks the arguments, and sets the
// flag in the Fortran compiler's own idea of truth. Then the value of a predefined attribute is replaced.
#define _GNU_SOURCE
#include "layer.h"
#include "loader/loaded.h"

#define EXPORTED __attribute__((visibility("default")))

// HOST is the host's routine that a lookup finds, which is made once. The call that led here shows that there is one.
#define HOST(type, lookup) \
    ({ \
        static type *known; \
        type *routine = __atomic_load_n(&known, __ATOMIC_ACQUIRE); \
        if (!routine) __atomic_store_n(&known, routine = (type *)(lookup), __ATOMIC_RELEASE); \
        routine; \
    })

// replace_predefined takes the key as C has it.
INLINE void replace_predefined(MPI_Win win, int key, MPI_Aint *value) {
    const struct window *w = window_of(win);
    if (!w) return;
    if (key == MPI_WIN_BASE) *value = (MPI_Aint)w->base;
    if (key == MPI_WIN_SIZE) *value = w->bytes;
    if (key == MPI_WIN_DISP_UNIT) *value = w->disp_unit;
    if (key == MPI_WIN_CREATE_FLAVOR) *value = w->flavor;
    if (key == MPI_WIN_MODEL) *value = w->model;
}

INLINE void note_attribute(MPI_Win win) {
    struct window *w = window_of(win);
    if (w) w->has_attributes = true;
}

#if defined(OPEN_MPI)

// Open MPI's mpi_f08 calls pmpi_win_get_attr_ and ompi_win_set_attr_f. Its older bindings are called by the program.
typedef void get_attr(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, void *flag, MPI_Fint *error);
typedef void set_attr(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, MPI_Fint *error);

// SPELLINGS gives a routine the names that Fortran compilers may use for it, and for its profiling form.
#define SPELLINGS(type, routine, lower, upper) \
    EXPORTED __attribute__((alias(#routine))) type lower, lower##_, lower##__, upper, p##lower, p##lower##_, p##lower##__, P##upper

static void win_get_attr(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, void *flag, MPI_Fint *error) {
    HOST(get_attr, loaded_symbol("ompi_win_get_attr_f"))(win, key, value, flag, error);
    if (*error == MPI_SUCCESS) replace_predefined(PMPI_Win_f2c(*win), *key, value);
}
SPELLINGS(get_attr, win_get_attr, mpi_win_get_attr, MPI_WIN_GET_ATTR);

// The front has this routine's own name, so it is looked for in the library that has the other.
static void *host_set_attr(void) {
    Dl_info bindings;
    return dladdr(loaded_symbol("ompi_win_get_attr_f"), &bindings) ? symbol_in(bindings.dli_fname, "ompi_win_set_attr_f") : NULL;
}

EXPORTED void ompi_win_set_attr_f(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, MPI_Fint *error) {
    note_attribute(PMPI_Win_f2c(*win));
    HOST(set_attr, host_set_attr())(win, key, value, error);
}
SPELLINGS(set_attr, ompi_win_set_attr_f, mpi_win_set_attr, MPI_WIN_SET_ATTR);

#elif defined(MPICH) && !defined(MPI_ABI_VERSION)

// All three of MPICH's bindings call these two.
typedef int get_attr(MPI_Win win, int key, void *value, int *flag, int language);
typedef int set_attr(MPI_Win win, int key, void *value, int language);

EXPORTED int MPII_Win_get_attr(MPI_Win win, int key, void *value, int *flag, int language) {
    int error = HOST(get_attr, dlsym(RTLD_NEXT, "MPII_Win_get_attr"))(win, key, value, flag, language);
    if (error == MPI_SUCCESS) replace_predefined(win, key - 1, value); // Fortran's keys are one more than C's
    return error;
}

EXPORTED int MPII_Win_set_attr(MPI_Win win, int key, void *value, int language) {
    note_attribute(win);
    return HOST(set_attr, dlsym(RTLD_NEXT, "MPII_Win_set_attr"))(win, key, value, language);
}

#endif
