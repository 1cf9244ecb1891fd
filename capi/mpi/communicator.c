// Gives a communicator its Go half, which is kept as an attribute: the host then says when the communicator is freed.
#include <pthread.h>
#include <stdlib.h>

#include "layer.h"

static int keyval;

static int forget(MPI_Comm comm, int key, void *joined, void *unused) {
    (void)comm, (void)key, (void)unused;
    GO(leave, (go_handle)joined);
    return MPI_SUCCESS;
}

static void make_keyval(void) { PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &keyval, NULL); }

int *translate_group(MPI_Group from, MPI_Group to, int *count) {
    PMPI_Group_size(from, count);
    int *own = allocate(*count, sizeof *own), *ranks = allocate(*count, sizeof *ranks);
    for (int i = 0; i < *count; i++) own[i] = i;
    bool all = *count == 0 || PMPI_Group_translate_ranks(from, *count, own, to, ranks) == MPI_SUCCESS;
    for (int i = 0; all && i < *count; i++) all = ranks[i] != MPI_UNDEFINED;
    free(own);
    if (all) return ranks;
    free(ranks);
    return NULL;
}

// Processes that were spawned or connected may not have this library, so they cannot even be asked. They need not be:
// if one member finds another outside its world, then every member does.
enum error_class join(MPI_Comm comm, go_handle *joined, const char **obstacle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT, first_join = PTHREAD_ONCE_INIT;
    *joined = 0;
    if (!host_running()) return *obstacle = "the program uses a session in place of MPI_Init", CLASS_NONE;

    void *kept;
    int found;
    pthread_once(&once, make_keyval);
    PMPI_Comm_get_attr(comm, keyval, &kept, &found);
    if (found) return *joined = (go_handle)kept, CLASS_NONE;

    struct members members = {.comm = &comm};
    MPI_Group group, world;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_rank(group, &members.rank);
    PMPI_Group_size(world, &members.world_size);
    members.world_ranks = translate_group(group, world, &members.size);
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    if (!members.world_ranks) return *obstacle = "its processes are not all of one MPI_COMM_WORLD", CLASS_NONE;

    load_go();
    make_self_comm(comm);
    pthread_once(&first_join, find_completed_request);
    enum error_class error = GO(join, &members, joined);
    free(members.world_ranks);
    if (!error) PMPI_Comm_set_attr(comm, keyval, (void *)*joined);
    return error;
}
