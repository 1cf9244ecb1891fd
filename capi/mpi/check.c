// Shows the race checker the order that MPI's own messages and collectives give. Only farside mpi --check sends
// calls here, by preloading another front (loader/front.c), so other runs pay nothing.
//
// MPI_Init opens the pool of MPI_COMM_WORLD, which then serves every window. So all ranks have a clock, even one that
// only passes a message on, and the clocks are indexed alike.
//
//   - A blocking collective is followed by one of the same shape on the clocks.
//   - Before a message leaves, its sender deposits its clock at the destination (mpi_check.go). A receive or a probe
//     takes what its source has deposited. The completion of a request takes every deposit, so requests need no record.
//   - A non-blocking collective is a message to each member. Starting a persistent request is one to each rank that
//     any such request has named.
//   - A rank that posts a receive publishes its clock, and a synchronous send fetches that once it is complete.
//
// None of this matches messages, so a rank may learn of a later send than the one that it received. That can hide a
// race, and cannot invent one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "../checked/hooks.h"
#include "layer.h"

#define EXPORTED __attribute__((visibility("default")))

// MPI's arguments are all integers and pointers, of which each takes a register or a slot of the stack.
// So one signature serves every routine. What lies beyond a routine's own arguments is passed on, and ignored.
typedef uintptr_t word;
#define PARAMETERS word a1, word a2, word a3, word a4, word a5, word a6, word a7, word a8, word a9, word a10, word a11, word a12
#define ARGUMENTS a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12
#define COMM(n) ((MPI_Comm)a##n)
#define INT(n) ((int)a##n)
#define RESULT(n) (*(const int *)a##n)

static int world_size; // 0 until the pool is open

// A routine that the host or the layer implements with others counts once.
static THREAD_LOCAL bool inside;

// CHECKED defines a routine. The front stores the one that it stands for, the layer's or the host's, in next.
#define CHECKED(name, before, after)                                                  \
    EXPORTED int (*farside_next_##name)(PARAMETERS);                                  \
    EXPORTED int farside_checked_##name(PARAMETERS) {                                 \
        if (inside || world_size == 0) return farside_next_##name(ARGUMENTS);         \
        inside = true;                                                                \
        before;                                                                       \
        int code = farside_next_##name(ARGUMENTS);                                    \
        if (code == MPI_SUCCESS || code == MPI_ERR_IN_STATUS) {                       \
            after;                                                                    \
        }                                                                             \
        inside = false;                                                               \
        return code;                                                                  \
    }

#if HAVE_LARGE_COUNTS
#define COUNTED(name, before, after) CHECKED(name, before, after) CHECKED(name##_c, before, after)
#define SINCE_MPI_4(definitions) definitions
#else
#define COUNTED(name, before, after) CHECKED(name, before, after)
#define SINCE_MPI_4(definitions)
#endif

#define NOTHING (void)0

// Starting.

static void start(const char *routine) {
    const char *obstacle = NULL;
    go_handle world;
    load_go();
    GO(check_expect, dlsym(RTLD_DEFAULT, FARSIDE_HOOKS_NAME));
    if (join(MPI_COMM_WORLD, &world, &obstacle) || obstacle || GO(check_start)) {
        print_cause(routine);
        die("cannot start the race checker");
    }
    PMPI_Barrier(MPI_COMM_WORLD); // every rank now takes deposits
    PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
}

#define STARTS(name)                                 \
    EXPORTED int (*farside_next_##name)(PARAMETERS); \
    EXPORTED int farside_checked_##name(PARAMETERS) { \
        if (inside) return farside_next_##name(ARGUMENTS); \
        inside = true;                               \
        int code = farside_next_##name(ARGUMENTS);   \
        if (code == MPI_SUCCESS) start(#name);       \
        inside = false;                              \
        return code;                                 \
    }

STARTS(MPI_Init)
STARTS(MPI_Init_thread)

// Messages.

enum { ALL_MEMBERS = INT32_MAX };

// tell passes Go the world's number for a rank that a communicator sends to, or for each of ALL_MEMBERS.
// It ignores what names no process, whether that is MPI_PROC_NULL or an error that the call itself will raise.
static void tell(enum message_event event, MPI_Comm comm, int rank) {
    if (comm == MPI_COMM_NULL || rank < 0) return;
    MPI_Group peers, world;
    int inter, size;
    PMPI_Comm_test_inter(comm, &inter);
    inter ? PMPI_Comm_remote_group(comm, &peers) : PMPI_Comm_group(comm, &peers);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_size(peers, &size);
    for (int i = rank == ALL_MEMBERS ? 0 : rank, in_world; i < size && i <= rank; i++)
        if (PMPI_Group_translate_ranks(peers, 1, &i, world, &in_world) == MPI_SUCCESS && in_world != MPI_UNDEFINED)
            GO(check_message, event, in_world);
    PMPI_Group_free(&peers);
    PMPI_Group_free(&world);
}

#define EVENT(event) GO(check_message, event, NULL_RANK)
#define SENDS(rank, comm) tell(MESSAGE_SENDING, COMM(comm), INT(rank))
#define POSTS EVENT(MESSAGE_POSTING)
#define RECEIVED(rank, comm) INT(rank) == MPI_ANY_SOURCE ? (void)EVENT(MESSAGE_COMPLETED) : tell(MESSAGE_RECEIVED, COMM(comm), INT(rank))
#define PERSISTS(rank, comm) tell(MESSAGE_PERSISTENT, COMM(comm), INT(rank))
#define AWAITS_MATCH(rank, comm) tell(MESSAGE_SYNCHRONOUS, COMM(comm), INT(rank))

COUNTED(MPI_Send, SENDS(4, 6), NOTHING)
COUNTED(MPI_Bsend, SENDS(4, 6), NOTHING)
COUNTED(MPI_Rsend, SENDS(4, 6), NOTHING)
COUNTED(MPI_Ssend, SENDS(4, 6), tell(MESSAGE_MATCHED, COMM(6), INT(4)))
COUNTED(MPI_Isend, SENDS(4, 6), NOTHING)
COUNTED(MPI_Ibsend, SENDS(4, 6), NOTHING)
COUNTED(MPI_Irsend, SENDS(4, 6), NOTHING)
COUNTED(MPI_Issend, SENDS(4, 6), AWAITS_MATCH(4, 6))
COUNTED(MPI_Recv, POSTS, RECEIVED(4, 6))
COUNTED(MPI_Irecv, POSTS, NOTHING)
COUNTED(MPI_Mrecv, POSTS, NOTHING)
COUNTED(MPI_Imrecv, POSTS, NOTHING)
COUNTED(MPI_Sendrecv, POSTS; SENDS(4, 11), RECEIVED(9, 11))
COUNTED(MPI_Sendrecv_replace, POSTS; SENDS(4, 8), RECEIVED(6, 8))
SINCE_MPI_4(COUNTED(MPI_Isendrecv, POSTS; SENDS(4, 11), NOTHING))
SINCE_MPI_4(COUNTED(MPI_Isendrecv_replace, POSTS; SENDS(4, 8), NOTHING))

CHECKED(MPI_Probe, NOTHING, RECEIVED(1, 3))
CHECKED(MPI_Mprobe, POSTS, RECEIVED(1, 3))
CHECKED(MPI_Iprobe, NOTHING, if (RESULT(4)) RECEIVED(1, 3))
CHECKED(MPI_Improbe, POSTS, if (RESULT(4)) RECEIVED(1, 3))

COUNTED(MPI_Send_init, NOTHING, PERSISTS(4, 6))
COUNTED(MPI_Bsend_init, NOTHING, PERSISTS(4, 6))
COUNTED(MPI_Rsend_init, NOTHING, PERSISTS(4, 6))
COUNTED(MPI_Ssend_init, NOTHING, PERSISTS(4, 6); AWAITS_MATCH(4, 6))
CHECKED(MPI_Start, EVENT(MESSAGE_STARTING), NOTHING)
CHECKED(MPI_Startall, EVENT(MESSAGE_STARTING), NOTHING)

#define COMPLETED EVENT(MESSAGE_COMPLETED)
CHECKED(MPI_Wait, NOTHING, COMPLETED)
CHECKED(MPI_Waitall, NOTHING, COMPLETED)
CHECKED(MPI_Waitany, NOTHING, COMPLETED)
CHECKED(MPI_Waitsome, NOTHING, COMPLETED)
CHECKED(MPI_Test, NOTHING, if (RESULT(2)) COMPLETED)
CHECKED(MPI_Testall, NOTHING, if (RESULT(3)) COMPLETED)
CHECKED(MPI_Testany, NOTHING, if (RESULT(4)) COMPLETED)
CHECKED(MPI_Testsome, NOTHING, if (RESULT(3)) COMPLETED)
CHECKED(MPI_Request_get_status, NOTHING, if (RESULT(2)) COMPLETED)

#if MPI_VERSION >= 4
CHECKED(MPI_Psend_init, NOTHING, PERSISTS(5, 7))
CHECKED(MPI_Pready, EVENT(MESSAGE_STARTING), NOTHING)
CHECKED(MPI_Pready_range, EVENT(MESSAGE_STARTING), NOTHING)
CHECKED(MPI_Pready_list, EVENT(MESSAGE_STARTING), NOTHING)
CHECKED(MPI_Parrived, NOTHING, if (RESULT(3)) COMPLETED)
#endif

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
CHECKED(MPI_Request_get_status_all, NOTHING, if (RESULT(3)) COMPLETED)
CHECKED(MPI_Request_get_status_any, NOTHING, if (RESULT(4)) COMPLETED)
CHECKED(MPI_Request_get_status_some, NOTHING, if (RESULT(3)) COMPLETED)
#endif

// Collectives.

// A flow says whose entry a member has to wait for.
enum flow { FROM_ALL, FROM_ROOT, TO_ROOT, FROM_LOWER };

// Processes of another MPI_COMM_WORLD may not be checked, and have other clocks. If one member finds any, all do.
static bool within_world(MPI_Comm comm) {
    if (comm == MPI_COMM_WORLD) return true;
    MPI_Group world, members, others;
    int inter, strangers = 0;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Comm_test_inter(comm, &inter);
    for (int remote = 0; remote <= inter && strangers == 0; remote++) {
        remote ? PMPI_Comm_remote_group(comm, &members) : PMPI_Comm_group(comm, &members);
        PMPI_Group_difference(members, world, &others);
        PMPI_Group_size(others, &strangers);
        if (others != MPI_GROUP_EMPTY) PMPI_Group_free(&others);
        PMPI_Group_free(&members);
    }
    PMPI_Group_free(&world);
    return strangers == 0;
}

static void meet(enum flow flow, MPI_Comm comm, int root) {
    if (!within_world(comm)) return;
    uint64_t *own = allocate(2 * (size_t)world_size, sizeof *own), *learned = own + world_size;
    GO(check_release, own);
    switch (flow) {
    case FROM_ALL: PMPI_Allreduce(own, learned, world_size, MPI_UINT64_T, MPI_MAX, comm); break;
    case FROM_ROOT: PMPI_Bcast(learned = own, world_size, MPI_UINT64_T, root, comm); break;
    case TO_ROOT: PMPI_Reduce(own, learned, world_size, MPI_UINT64_T, MPI_MAX, root, comm); break;
    case FROM_LOWER: PMPI_Scan(own, learned, world_size, MPI_UINT64_T, MPI_MAX, comm); break;
    }
    GO(check_acquire, learned);
    free(own);
}

// COLLECTIVE defines the blocking, non-blocking and persistent forms. comm and root are the places of those arguments.
#define COLLECTIVE(define, name, nonblocking, flow, comm, root)                           \
    define(MPI_##name, NOTHING, meet(flow, COMM(comm), INT(root)))                        \
    define(MPI_##nonblocking, tell(MESSAGE_SENDING, COMM(comm), ALL_MEMBERS), NOTHING)    \
    SINCE_MPI_4(define(MPI_##name##_init, NOTHING, tell(MESSAGE_PERSISTENT, COMM(comm), ALL_MEMBERS)))
#define ROOTLESS(name, nonblocking, comm) COLLECTIVE(COUNTED, name, nonblocking, FROM_ALL, comm, comm)

COLLECTIVE(CHECKED, Barrier, Ibarrier, FROM_ALL, 1, 1)
COLLECTIVE(COUNTED, Bcast, Ibcast, FROM_ROOT, 5, 4)
COLLECTIVE(COUNTED, Scatter, Iscatter, FROM_ROOT, 8, 7)
COLLECTIVE(COUNTED, Scatterv, Iscatterv, FROM_ROOT, 9, 8)
COLLECTIVE(COUNTED, Gather, Igather, TO_ROOT, 8, 7)
COLLECTIVE(COUNTED, Gatherv, Igatherv, TO_ROOT, 9, 8)
COLLECTIVE(COUNTED, Reduce, Ireduce, TO_ROOT, 7, 6)
COLLECTIVE(COUNTED, Scan, Iscan, FROM_LOWER, 6, 6)
COLLECTIVE(COUNTED, Exscan, Iexscan, FROM_LOWER, 6, 6)
ROOTLESS(Allgather, Iallgather, 7)
ROOTLESS(Allgatherv, Iallgatherv, 8)
ROOTLESS(Alltoall, Ialltoall, 7)
ROOTLESS(Alltoallv, Ialltoallv, 9)
ROOTLESS(Alltoallw, Ialltoallw, 9)
ROOTLESS(Allreduce, Iallreduce, 6)
ROOTLESS(Reduce_scatter, Ireduce_scatter, 6)
ROOTLESS(Reduce_scatter_block, Ireduce_scatter_block, 6)
ROOTLESS(Neighbor_allgather, Ineighbor_allgather, 7)
ROOTLESS(Neighbor_allgatherv, Ineighbor_allgatherv, 8)
ROOTLESS(Neighbor_alltoall, Ineighbor_alltoall, 7)
ROOTLESS(Neighbor_alltoallv, Ineighbor_alltoallv, 9)
ROOTLESS(Neighbor_alltoallw, Ineighbor_alltoallw, 9)

// No member can finish one of these without the others' arguments.
CHECKED(MPI_Comm_split, NOTHING, meet(FROM_ALL, COMM(1), 0))
CHECKED(MPI_Comm_split_type, NOTHING, meet(FROM_ALL, COMM(1), 0))
CHECKED(MPI_Dist_graph_create, NOTHING, meet(FROM_ALL, COMM(1), 0))
