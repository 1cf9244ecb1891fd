// What a twin would answer wrongly, or must not carry over to the next window.
// The calls that are not here, on error handlers, keyvals and handles, work on the twin as they are.
#include "layer.h"

// A window with attributes is in the table after Go has freed it only while their delete callbacks run.
static bool answers(const struct window *w) { return w->go || w->has_attributes; }

static int freed(const char *routine, struct window *w) { return raise_error(routine, w, fault(CLASS_WIN, "the window is freed")); }

int MPI_Win_get_attr(MPI_Win win, int keyval, void *value, int *flag) {
    struct window *w = window_of(win);
    if (!w || !value || !flag) return PMPI_Win_get_attr(win, keyval, value, flag);
    if (!answers(w)) return freed(__func__, w);
    void **out = value;
    if (keyval == MPI_WIN_BASE) *out = w->base;
    else if (keyval == MPI_WIN_SIZE) *out = &w->bytes;
    else if (keyval == MPI_WIN_DISP_UNIT) *out = &w->disp_unit;
    else if (keyval == MPI_WIN_CREATE_FLAVOR) *out = &w->flavor;
    else if (keyval == MPI_WIN_MODEL) *out = &w->model;
    else return PMPI_Win_get_attr(win, keyval, value, flag);
    *flag = 1;
    return MPI_SUCCESS;
}

int MPI_Win_set_attr(MPI_Win win, int keyval, void *value) {
    struct window *w = window_of(win);
    if (w && !w->go) return freed(__func__, w);
    if (w) __atomic_store_n(&w->has_attributes, true, __ATOMIC_RELAXED);
    return PMPI_Win_set_attr(win, keyval, value);
}

int MPI_Win_get_group(MPI_Win win, MPI_Group *group) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_get_group(win, group);
    return answers(w) ? PMPI_Group_excl(w->group, 0, &(int){0}, group) : freed(__func__, w); // a copy, for the program to free
}

int MPI_Win_set_name(MPI_Win win, const char *name) {
    struct window *w = window_of(win);
    if (w && name && GO(set_name, w->go, name)) return freed(__func__, w);
    return PMPI_Win_set_name(win, name);
}
