// A twin is an empty window of the host's, on this process alone. It gives a window of Farside's a handle that no other
// has, in every language, and keeps its name, its error handler and the program's attributes.
//
// A twin costs more to make than the window does, so freed ones wait in a pool. Their entries stay in the table, where
// a stale handle finds a freed window and does not reach the host.
#include <pthread.h>
#include <sched.h>

#include "layer.h"

struct table windows;

enum { MOST_IDLE = 32 };

// The lock also orders the collectives on self_comm. No callback of the program's runs under it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct window *idle[MOST_IDLE];
static int idle_count, idle_limit = MOST_IDLE;

void await_handle(MPI_Win fresh) {
    while (window_of(fresh)) sched_yield();
}

struct window *take_twin(void) {
    MPI_Win twin;
    void *base;
    struct window *w = NULL;
    pthread_mutex_lock(&lock);
    if (idle_count > 0) {
        w = idle[--idle_count];
    } else if (PMPI_Win_allocate(0, 1, MPI_INFO_NULL, self_comm(), &base, &twin) == MPI_SUCCESS) {
        await_handle(twin);
        w = table_claim(&windows, KEY(twin), sizeof *w);
        w->twin = twin;
        PMPI_Win_set_name(twin, "");
        PMPI_Win_set_errhandler(twin, MPI_ERRORS_ARE_FATAL);
        table_publish(&w->entry, KEY(twin));
    }
    pthread_mutex_unlock(&lock);
    return w;
}

// The entry stays while the host runs the delete callbacks of attributes, which may ask about the window.
static int free_twin(struct window *w) {
    int code = PMPI_Win_free(&(MPI_Win){w->twin});
    table_vacate(&w->entry);
    return code;
}

int release_twin(struct window *w) {
    if (w->has_attributes) return free_twin(w); // which runs their callbacks
    PMPI_Win_set_name(w->twin, "");
    PMPI_Win_set_errhandler(w->twin, MPI_ERRORS_ARE_FATAL);
    pthread_mutex_lock(&lock);
    bool room = idle_count < idle_limit;
    if (room) idle[idle_count++] = w;
    pthread_mutex_unlock(&lock);
    return room ? MPI_SUCCESS : free_twin(w);
}

void free_idle_twins(void) {
    pthread_mutex_lock(&lock);
    for (idle_limit = 0; idle_count > 0;) free_twin(idle[--idle_count]);
    pthread_mutex_unlock(&lock);
}
