// Loads the Go half, and gives it what it needs of the host.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"

#define GO_LIBRARY "libfarside.so"

struct go_calls go_calls;
THREAD_LOCAL bool mpi_thread;
THREAD_LOCAL unsigned char polls;

bool host_running(void) {
    int initialized, finalized;
    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    return initialized && !finalized;
}

// Collectives and probes on a communicator of the layer's own cannot meet the program's.
static MPI_Comm self;
static bool have_self, finalizing;

MPI_Comm self_comm(void) { return __atomic_load_n(&have_self, __ATOMIC_ACQUIRE) ? self : MPI_COMM_SELF; }

// The caller is in a collective on from. Another thread may be in one on MPI_COMM_SELF, which so cannot be duplicated.
void make_self_comm(MPI_Comm from) {
    static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&making);
    if (!have_self && !finalizing) {
        MPI_Group alone;
        PMPI_Comm_group(MPI_COMM_SELF, &alone);
        if (PMPI_Comm_create_group(from, alone, 0x7a51, &self) == MPI_SUCCESS) {
            PMPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN);
            __atomic_store_n(&have_self, true, __ATOMIC_RELEASE);
        }
        PMPI_Group_free(&alone);
    }
    pthread_mutex_unlock(&making);
}

void free_self_comm(void) {
    finalizing = true;
    if (have_self) PMPI_Comm_free(&self);
    have_self = false;
}

// A probe that finds nothing runs the host's progress engine, though in MPICH not on a communicator of one process.
// It takes no message of the program's. The tag changes, so that one which it finds cannot stop every probe.
void drive_host(void) {
    static THREAD_LOCAL unsigned short tag;
    int found;
    PMPI_Iprobe(0, tag++ & 0x7fff, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

// An MPI thread is in Go only during a call that the program has made, so any thread level allows it to call the host.
static void progress(void) {
    if (mpi_thread && host_running()) drive_host();
}

static bool allgather(void *comm, void *dst, void *src, size_t bytes) {
    return bytes <= INT_MAX && PMPI_Allgather(src, (int)bytes, MPI_BYTE, dst, (int)bytes, MPI_BYTE, *(MPI_Comm *)comm) == MPI_SUCCESS;
}

// The loader's name for this library may be relative to a directory that the program later leaves.
static char *own_path;

__attribute__((constructor)) static void note_own_path(void) {
    Dl_info own;
    if (!dladdr((void *)note_own_path, &own)) return;
    own_path = own.dli_fname[0] == '/' ? strdup(own.dli_fname) : realpath(own.dli_fname, NULL);
}

// A program that also uses OpenSHMEM has the library already, and a process can hold only one Go runtime.
static void *open_library(void) {
    void *library = dlopen(GO_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    char *path;
    if (library) return library;
    if (!own_path || asprintf(&path, "%.*s/" GO_LIBRARY, (int)(strrchr(own_path, '/') - own_path), own_path) < 0)
        die("cannot tell in which directory libfarside-mpi.so is");
    if (!(library = dlopen(path, RTLD_NOW))) die("%s", dlerror());
    free(path);
    return library;
}

static bool loaded;

static void load(void) {
    static const struct host host = {allgather, progress, set_cause};
    bridge_function *bridge = (bridge_function *)dlsym(open_library(), "farside_mpi_bridge");
    const char *obstacle = bridge ? bridge(&host, sizeof host, &go_calls, sizeof go_calls) : "it is from an older release of Farside";
    if (obstacle) die("cannot use " GO_LIBRARY ": %s", obstacle);
    __atomic_store_n(&loaded, true, __ATOMIC_RELEASE);
}

void load_go(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

bool go_loaded(void) { return __atomic_load_n(&loaded, __ATOMIC_ACQUIRE); }
