//go:build cgo

#define _GNU_SOURCE
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef int query(int *flag);

// These find an MPI that was linked into the program, even statically.
extern query PMPI_Initialized __attribute__((weak)), PMPI_Finalized __attribute__((weak));

struct search {
    int skip;
    char path[PATH_MAX];
};

static int next_mpi_library(struct dl_phdr_info *object, size_t size, void *data) {
    struct search *search = data;
    (void)size;
    if (!strstr(object->dlpi_name, "libmpi") || search->skip-- > 0) return 0;
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

static enum fs_hostmpi_state ask(query *initialized, query *finalized) {
    int flag = 0;
    if (!initialized || !finalized) return FS_MPI_ABSENT;
    if (finalized(&flag) == 0 && flag) return FS_MPI_FINALIZED;
    return initialized(&flag) == 0 && flag ? FS_MPI_INITIALIZED : FS_MPI_LOADED;
}

enum fs_hostmpi_state fs_hostmpi_state(void) {
    enum fs_hostmpi_state state = ask(PMPI_Initialized, PMPI_Finalized);
    // Python and its kin load MPI later, and outside the global scope. The loader must not be called from its own iterator.
    for (int skip = 0; state == FS_MPI_ABSENT; skip++) {
        struct search search = {.skip = skip};
        if (!dl_iterate_phdr(next_mpi_library, &search)) break;
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        state = ask((query *)dlsym(library, "PMPI_Initialized"), (query *)dlsym(library, "PMPI_Finalized"));
        dlclose(library);
    }
    return state;
}

static int launcher = -1;
static pid_t rank_process; // a forked child's exit is not the rank's

void fs_hostmpi_finalize_at_exit(int fd) {
    rank_process = getpid();
    __atomic_store_n(&launcher, fd, __ATOMIC_RELEASE);
}

// A destructor runs after MPICH's exit handler. If that has finalized, the launcher has hung up and the send fails.
__attribute__((destructor)) static void finalize(void) {
    enum { ANSWER_TIMEOUT_MS = 5000 };
    static const char request[] = "cmd=finalize\n";
    struct pollfd answer = {.fd = __atomic_load_n(&launcher, __ATOMIC_ACQUIRE), .events = POLLIN};
    if (answer.fd < 0 || getpid() != rank_process || fs_hostmpi_state() == FS_MPI_INITIALIZED) return;
    if (send(answer.fd, request, sizeof request - 1, MSG_NOSIGNAL) < 0) return;
    // Hydra takes an answer that it cannot deliver for a failure.
    while (poll(&answer, 1, ANSWER_TIMEOUT_MS) < 0 && errno == EINTR) continue;
}
