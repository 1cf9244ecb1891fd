// What libfarside-mpi.so and the Go half in libfarside.so both know. Nothing here depends on which MPI is the host.
#ifndef FARSIDE_MPI_BRIDGE_H
#define FARSIDE_MPI_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "direct_bridge.h"

// A go_handle names an object of Go's. It is never 0.
typedef uintptr_t go_handle;

// A basic type is what osc computes in. Its number is also its go_handle as a datatype.
enum basic {
    BASIC_MIXED, // a datatype that has several
    BASIC_INT8, BASIC_INT16, BASIC_INT32, BASIC_INT64, BASIC_UINT8, BASIC_UINT16, BASIC_UINT32, BASIC_UINT64,
    BASIC_FLOAT32, BASIC_FLOAT64, BASIC_COMPLEX64, BASIC_COMPLEX128, BASIC_BOOL, BASIC_BYTE,
    BASIC_LONG_DOUBLE, BASIC_LONG_DOUBLE_COMPLEX,
    BASIC_FLOAT_INT, BASIC_DOUBLE_INT, BASIC_LONG_INT, BASIC_TWO_INT, BASIC_SHORT_INT, BASIC_TWO_FLOAT, BASIC_TWO_DOUBLE,
    BASIC_LONG_DOUBLE_INT,
    BASICS
};

enum rma_op {
    RMA_SUM, RMA_PROD, RMA_MIN, RMA_MAX, RMA_LAND, RMA_LOR, RMA_LXOR, RMA_BAND, RMA_BOR, RMA_BXOR,
    RMA_MAXLOC, RMA_MINLOC, RMA_REPLACE, RMA_NO_OP,
    RMA_OPS // none of them
};

enum flavor { FLAVOR_CREATE, FLAVOR_ALLOCATE, FLAVOR_DYNAMIC, FLAVOR_SHARED };

// NULL_RANK stands for MPI_PROC_NULL, whose value differs among MPIs.
enum { NULL_RANK = INT32_MIN };

// A level repeats all that lies inside it, count times and stride bytes apart.
struct level {
    int64_t count, stride;
};

enum { MAX_LEVELS = 8, IRREGULAR = -1 };

// A layout says where the data of one element of a datatype lies, in the order of its type map. A regular one is a
// block of bytes at an offset, inside levels of repetition, the innermost first. With no level it is contiguous.
// No level has a count below 2, but strides may be negative or overlap. A layout with no data has a block of 0 and no level.
struct layout {
    enum basic basic; // never BASIC_MIXED in a regular layout
    int levels;       // or IRREGULAR, as for a pair with padding: then only Go knows the layout
    int64_t offset, block;
    struct level level[MAX_LEVELS];
};

// Each of osc's error classes is one of MPI's.
#define ERROR_CLASSES(X)                                                                                                 \
    X(ARG) X(ASSERT) X(BASE) X(BUFFER) X(COMM) X(COUNT) X(DISP) X(GROUP) X(INFO_VALUE) X(LOCKTYPE) X(NO_MEM) X(NOT_SAME) \
    X(OP) X(OTHER) X(RANK) X(RMA_ATTACH) X(RMA_FLAVOR) X(RMA_RANGE) X(RMA_SHARED) X(RMA_SYNC) X(ROOT) X(SIZE)            \
    X(TRUNCATE) X(TYPE) X(WIN)

#define CLASS_NAME(name) CLASS_##name,
enum error_class { CLASS_NONE, ERROR_CLASSES(CLASS_NAME) CLASS_PROC_ABORTED };

// cgo has no const, so the calls below use this.
typedef const char *c_string;

// The members of a communicator.
struct members {
    void *comm; // for the host's allgather
    int rank, size, world_size;
    int *world_ranks;
};

// An info is keys and values in turn, each ending in a zero byte.
struct info {
    char *text;
    size_t size;
};

// A part is one rank's memory in a window.
struct part {
    void *base;
    int64_t bytes, disp_unit;
};

struct window_args {
    enum flavor flavor;
    struct part part; // the base is a result if the flavor allocates
    struct info info;
    bool declined; // this rank cannot be served, so the call must fail on all
};

// A side is one end of an operation. At the target it has no address.
struct side {
    void *address;
    int64_t count;
    go_handle type;
    struct layout *layout; // if it is set, the type is this regular one, with that extent
    int64_t extent;
};

enum verb { VERB_PUT, VERB_GET, VERB_ACCUMULATE, VERB_GET_ACCUMULATE, VERB_FETCH_AND_OP, VERB_COMPARE_AND_SWAP };

struct operation {
    enum verb verb;
    enum rma_op op;
    int rank;
    int64_t disp;
    struct side origin, result, target;
    void *compare;
    bool with_request;
    c_string routine;
    go_handle request; // a result: 0 if the operation is already complete at the origin
};

// A pending is a request that is not complete yet, in a list.
struct pending {
    struct pending *next;
    go_handle go; // Go sets it to 0 when the operation is complete, and then error says how that went
    enum error_class error;
};

enum sync {
    SYNC_FENCE, SYNC_COMPLETE, SYNC_WAIT, SYNC_LOCK_EXCLUSIVE, SYNC_LOCK_SHARED, SYNC_UNLOCK, SYNC_LOCK_ALL, SYNC_UNLOCK_ALL,
    SYNC_FLUSH, SYNC_FLUSH_ALL, SYNC_FLUSH_LOCAL, SYNC_FLUSH_LOCAL_ALL, SYNC_MEMORY, SYNC_POST, SYNC_START
};
enum { ASSERT_NO_CHECK = 1, ASSERT_NO_STORE = 2, ASSERT_NO_PUT = 4, ASSERT_NO_PRECEDE = 8, ASSERT_NO_SUCCEED = 16 };

// The blocks of a struct type, or of an indexed one if there is one type for all.
struct blocks {
    int64_t count, types;
    int64_t *lengths, *displacements;
    go_handle *type;
};

// What the race checker is told of the host's messages.
enum message_event {
    MESSAGE_SENDING,     // one is about to leave for the rank
    MESSAGE_RECEIVED,    // one has come from the rank
    MESSAGE_MATCHED,     // the rank has begun to receive one
    MESSAGE_PERSISTENT,  // a persistent request sends to the rank
    MESSAGE_SYNCHRONOUS, // a request is a synchronous send to the rank
    MESSAGE_POSTING,     // a receive is about to begin
    MESSAGE_STARTING,    // some persistent request is about to
    MESSAGE_COMPLETED,   // some request has completed
};

// What Go calls. Each runs on the thread that has called Go, except that progress may also run on Go's own.
struct host {
    bool (*allgather)(void *comm, void *dst, void *src, size_t bytes);
    void (*progress)(void);
    void (*set_cause)(c_string cause); // precedes the return of any class but CLASS_NONE
};

// What C calls: X(name, parameters) is the Go function farside_go_mpi_name, which returns an enum error_class.
#define GO_CALLS(X)                                                                                  \
    X(join, (struct members *, go_handle *comm))                                                     \
    X(leave, (go_handle comm))                                                                       \
    X(finalize, (int *status))                                                                       \
    X(alloc_mem, (int64_t bytes, int64_t alignment, void **base))                                    \
    X(free_mem, (void *base, bool *ours, struct part *surplus))                                      \
    X(discard_mem, (void *base, int64_t bytes)) /* the surplus, if there is any */                   \
    X(make_window, (go_handle comm, struct window_args *, go_handle *window))                        \
    X(free_window, (go_handle window))                                                               \
    X(attach, (go_handle window, void *base, int64_t bytes))                                         \
    X(detach, (go_handle window, uintptr_t base))                                                    \
    X(shared_query, (go_handle window, int rank, struct part *))                                     \
    X(set_name, (go_handle window, c_string name))                                                   \
    X(set_info, (go_handle window, struct info *))                                                   \
    X(get_info, (go_handle window, struct info *)) /* the caller frees the text */                   \
    X(nest_type, (go_handle inner, int64_t count, struct layout *, int64_t extent, go_handle *type)) \
    X(struct_type, (struct blocks *, go_handle *type))                                               \
    X(free_type, (go_handle type))                                                                   \
    X(operate, (go_handle window, struct operation *))                                               \
    X(test_requests, (struct pending *))                                                             \
    X(synchronize, (go_handle window, enum sync, int rank, int asserts))                             \
    X(open_epoch, (go_handle window, enum sync, int *ranks, int count, int asserts))                 \
    X(open_direct, (go_handle window, struct direct_window *))                                          \
    X(wake, (struct control *owner, uint64_t address, int64_t bytes))                                   \
    X(map_owner, (go_handle window, int rank))                                                          \
    X(wake_locker, (go_handle window, int rank, uint32_t place))                                        \
    X(stalled, (go_handle window, uint32_t holder, bool *steal))                                        \
    X(check_expect, (void *hooks)) /* this and the next four are for check.c */                      \
    X(check_start, (void))                                                                           \
    X(check_message, (enum message_event, int world_rank))                                           \
    X(check_release, (uint64_t *clock))                                                              \
    X(check_acquire, (uint64_t *clock))                                                              \
    X(serve, (void))                                                                                 \
    X(has_far_ranks, (bool *far))                                                                    \
    X(test_exposure, (go_handle window, int *done))

#define GO_CALL_FIELD(name, parameters) enum error_class(*name) parameters;
struct go_calls {
    GO_CALLS(GO_CALL_FIELD)
};

// farside_mpi_bridge is the one symbol that libfarside-mpi.so looks up. It returns NULL, or why it cannot fill calls in.
// The sizes tell libraries from different releases apart.
typedef c_string bridge_function(const struct host *host, size_t host_size, struct go_calls *calls, size_t calls_size);

#endif
