// A rank that waits in its MPI serves Farside's requests meanwhile.
//
// Otherwise each request would have to wake the progress thread, which then takes the CPU from a rank that only spins.
// MPICH from 4.3 and Open MPI each call a hook in their progress loop. With another MPI the thread serves alone.
// The hook is used only while a window needs its target's CPU, and only once it is called so often that the rank must
// be waiting: after a poll the progress thread stands back for a while, which would be wrong for a rank that computes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

#include "layer.h"

enum { HOOKED = 1, WINDOW = 2 };
static unsigned state; // WINDOW for each that is served, plus HOOKED
static bool stopped;

static bool rank_waits(void) {
    enum { CALLS = 32, MOST_NS = CALLS * 10 * 1000 };
    static THREAD_LOCAL unsigned calls;
    static THREAD_LOCAL int64_t last;
    static THREAD_LOCAL bool waits;
    if (++calls % CALLS == 0) {
        struct timespec t;
        clock_gettime(CLOCK_MONOTONIC, &t);
        int64_t now = t.tv_sec * 1000000000LL + t.tv_nsec;
        waits = now - last < MOST_NS;
        last = now;
    }
    return waits;
}

// serve returns false once the hook has no more to do.
static bool serve(void) {
    if (__atomic_load_n(&stopped, __ATOMIC_RELAXED) || __atomic_load_n(&state, __ATOMIC_ACQUIRE) < WINDOW) return false;
    if (rank_waits()) {
        bool was = mpi_thread;
        mpi_thread = false; // the host's progress must not be entered from inside itself
        go_calls.serve();
        mpi_thread = was;
    }
    return true;
}

#ifdef MPIX_STREAM_NULL
// MPICH drops a hook that returns 1, and MPI_Finalize waits for that.
static int hook(void *thing) {
    (void)thing;
    unsigned idle = HOOKED;
    if (serve()) return 0;
    return __atomic_load_n(&stopped, __ATOMIC_RELAXED) || __atomic_compare_exchange_n(&state, &idle, 0, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

static void add_hook(void) {
    int (*start)(int (*)(void *), void *, MPIX_Stream);
    *(void **)&start = dlsym(RTLD_DEFAULT, "PMPIX_Async_start");
    if (start) start(hook, NULL, MPIX_STREAM_NULL);
}
#else
static int hook(void) { return serve(), 0; }

static void add_hook(void) {
    int (*add)(int (*)(void));
    *(void **)&add = dlsym(RTLD_DEFAULT, "opal_progress_register");
    if (add) add(hook);
}
#endif

void start_serving(struct window *w, enum flavor flavor) {
    bool far;
    GO(has_far_ranks, &far);
    w->served = w->size > 1 && (far || flavor == FLAVOR_CREATE || flavor == FLAVOR_DYNAMIC) && !__atomic_load_n(&stopped, __ATOMIC_RELAXED);
    if (!w->served) return;
    __atomic_fetch_add(&state, WINDOW, __ATOMIC_ACQ_REL);
    if (!(__atomic_fetch_or(&state, HOOKED, __ATOMIC_ACQ_REL) & HOOKED)) add_hook();
}

void stop_serving(struct window *w) {
    if (w->served) __atomic_fetch_sub(&state, WINDOW, __ATOMIC_ACQ_REL);
}

void stop_serving_for_good(void) { __atomic_store_n(&stopped, true, __ATOMIC_RELAXED); }
