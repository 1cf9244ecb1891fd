// What the files of libfarside-mpi.so share.
//
// The library takes over MPI's one-sided chapter through the profiling interface: it defines those MPI_ calls, and
// reaches the program's own MPI, the host, by the PMPI_ names. It is compiled with the host's mpicc.
//
//  1. Until the first window or MPI_Alloc_mem it does nothing. Then it loads libfarside.so, which holds Go (bridge.c).
//  2. The first window on a communicator finds that an osc.Comm, in a pool that has all its members (communicator.c).
//  3. Each window has a twin, whose handle the program gets (twin.c). Calls on it come to operations.c and sync.c, and
//     go on to osc. A window that Farside cannot serve is the host's on all its ranks, and its calls pass through.
//  4. The pools close after the host has finalized, since callbacks may use windows until then (finalize.c).
#ifndef FARSIDE_MPI_LAYER_H
#define FARSIDE_MPI_LAYER_H

#include <mpi.h>

#include "bridge.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// The large-count calls came with MPI 4.
#define HAVE_LARGE_COUNTS (MPI_VERSION >= 4)

#pragma GCC visibility push(hidden)

// A table finds what the layer keeps for one of the host's handles. Readers take no lock: an entry never leaves its
// chain and is never freed, and one whose key is 0 is vacant. A key is stored last, with release.
struct entry {
    uintptr_t key;
    struct entry *next;
};

enum { TABLE_BITS = 10 };
struct table {
    struct entry *chain[1 << TABLE_BITS];
};

INLINE size_t chain_of(uintptr_t key) { return (uint32_t)key * UINT32_C(0x9e3779b1) >> (32 - TABLE_BITS); }

INLINE struct entry *table_find(struct table *table, uintptr_t key) {
    struct entry *e = __atomic_load_n(&table->chain[chain_of(key)], __ATOMIC_ACQUIRE);
    while (e && UNLIKELY(__atomic_load_n(&e->key, __ATOMIC_ACQUIRE) != key)) e = e->next;
    return e;
}

// table_claim returns an entry of size bytes for the key, zeroed, which no reader finds before table_publish.
// table_vacate gives it up. All entries of one table have one size.
void *table_claim(struct table *table, uintptr_t key, size_t size);
INLINE void table_publish(struct entry *e, uintptr_t key) { __atomic_store_n(&e->key, key, __ATOMIC_RELEASE); }
INLINE void table_vacate(struct entry *e) { __atomic_store_n(&e->key, 0, __ATOMIC_RELEASE); }

// A handle is an int in one MPI and a pointer in another. The complement keeps a zeroed one from matching a vacancy.
#define KEY(handle) (~(uintptr_t)(handle))

// A window is one that Farside serves. The program's handle for it is that of its twin, an empty window of the host's.
struct window {
    struct entry entry;
    go_handle go; // 0 once it is freed
    int rank, size;
    bool served; // its peers may need this rank's CPU
    struct direct_window direct;

    MPI_Win twin;
    MPI_Group group;
    bool has_attributes; // the program has set one, so the twin cannot be used again

    // The values of the predefined attributes.
    void *base;
    MPI_Aint bytes;
    int disp_unit, flavor, model;
};

extern struct table windows;

// window_of returns NULL for a window that is the host's, and for what is no window.
INLINE struct window *window_of(MPI_Win win) { return (struct window *)table_find(&windows, KEY(win)); }

// A datatype is the translation of one of the host's. It lasts until the host destroys that.
struct datatype {
    struct entry entry;
    int64_t size, extent;
    int64_t true_lb, true_ub; // the data of one element lies between them
    bool predefined;
    bool dense; // any count of it is one run of bytes, from layout.offset on
    struct layout layout;
    go_handle go; // 0 for a regular one, unless it is a basic type
};

extern struct table datatypes;

// translate_datatype returns NULL, and leaves a cause for raise_error, if the handle is no datatype.
struct datatype *translate_datatype(MPI_Datatype handle);

// translate_for_one_call is the same, but may return room, and keep nothing.
const struct datatype *translate_for_one_call(MPI_Datatype handle, struct datatype *room);

// kept_datatype returns NULL for a handle that has no translation yet.
INLINE struct datatype *kept_datatype(MPI_Datatype handle) { return (struct datatype *)table_find(&datatypes, KEY(handle)); }

INLINE struct datatype *datatype_of(MPI_Datatype handle) {
    struct datatype *kept = kept_datatype(handle);
    return LIKELY(kept) ? kept : translate_datatype(handle);
}

INLINE int go_rank(int rank) { return rank == MPI_PROC_NULL ? NULL_RANK : rank; }

// op_of returns RMA_OPS for an operation that is not predefined.
INLINE enum rma_op op_of(MPI_Op op) {
    return op == MPI_SUM       ? RMA_SUM
           : op == MPI_REPLACE ? RMA_REPLACE
           : op == MPI_NO_OP   ? RMA_NO_OP
           : op == MPI_PROD    ? RMA_PROD
           : op == MPI_MIN     ? RMA_MIN
           : op == MPI_MAX     ? RMA_MAX
           : op == MPI_BAND    ? RMA_BAND
           : op == MPI_BOR     ? RMA_BOR
           : op == MPI_BXOR    ? RMA_BXOR
           : op == MPI_LAND    ? RMA_LAND
           : op == MPI_LOR     ? RMA_LOR
           : op == MPI_LXOR    ? RMA_LXOR
           : op == MPI_MAXLOC  ? RMA_MAXLOC
           : op == MPI_MINLOC  ? RMA_MINLOC
                               : RMA_OPS;
}

// bridge.c

extern struct go_calls go_calls;
// An MPI thread is one of the program's that has called Go, and so may drive the host while it waits there.
extern THREAD_LOCAL bool mpi_thread;
#define GO(name, ...) (mpi_thread = true, go_calls.name(__VA_ARGS__))

// load_go ends the job if it fails.
void load_go(void);
bool go_loaded(void);
// host_running reports that MPI_Init has been called, and that MPI_Finalize has not returned.
bool host_running(void);
// self_comm has only this process, and is the layer's own until free_self_comm.
MPI_Comm self_comm(void);
void make_self_comm(MPI_Comm from);
void free_self_comm(void);
void drive_host(void);

// A loop that polls a window never waits in Farside, but the peer that it polls for may be waiting for this rank's MPI.
extern THREAD_LOCAL unsigned char polls;
INLINE void drive_host_sometimes(void) {
    if (UNLIKELY(++polls == 0)) drive_host();
}

// serve.c

// These tell the host's progress loop when to serve requests.
void start_serving(struct window *w, enum flavor flavor);
void stop_serving(struct window *w);
void stop_serving_for_good(void);

// errors.c

void set_cause(c_string cause);
// fault sets the cause, and returns the class.
enum error_class fault(enum error_class error, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));
int mpi_class(enum error_class error);
// These call the error handler, and return MPI's class if that returns.
int raise_error(const char *routine, struct window *w, enum error_class error) __attribute__((cold));
int raise_on_comm(const char *routine, MPI_Comm comm, enum error_class error) __attribute__((cold));
void print_cause(const char *routine);
_Noreturn void die(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
// allocate is calloc, and ends the job if that fails.
void *allocate(size_t count, size_t size);

INLINE int outcome(const char *routine, struct window *w, enum error_class error) {
    return LIKELY(error == CLASS_NONE) ? MPI_SUCCESS : raise_error(routine, w, error);
}

// communicator.c

// join finds Go's half of a communicator, and is collective the first time. If Farside cannot serve the communicator,
// which all members find alike, *joined is 0 and *obstacle says why.
enum error_class join(MPI_Comm comm, go_handle *joined, const char **obstacle);
// translate_group returns the ranks in to of the members of from, which the caller frees, or NULL if some have none.
int *translate_group(MPI_Group from, MPI_Group to, int *count);

// twin.c

// take_twin returns a window with only its twin set, or NULL if the host can make no more.
struct window *take_twin(void);
// release_twin returns the error of an attribute's delete callback.
int release_twin(struct window *w);
void free_idle_twins(void);
// await_handle follows the making of any window by the host, which may have reused the handle of a twin that another
// thread has just freed, and not yet taken out of the table.
void await_handle(MPI_Win fresh);

// info.c

// pack_info's caller frees the text.
struct info pack_info(MPI_Info info);
const char *info_value(struct info info, const char *key);
// wants_device_memory reports that the info names a kind of memory other than the CPU's.
bool wants_device_memory(struct info info);

// memory.c

// cpu_reaches is false for a GPU's memory, and for what is no memory.
bool cpu_reaches(const void *address);
// forget_pages precedes the freeing of Farside's memory.
void forget_pages(void *base, size_t bytes);

// basic.c

int64_t basic_size(enum basic basic);
// basic_of returns BASIC_BYTE for a predefined type that osc cannot compute in.
enum basic basic_of(MPI_Datatype predefined, int combiner, int64_t size);

// transfer.c

struct buffer {
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
};

// A transfer is the arguments of any operation. request is NULL unless the call has one.
struct transfer {
    enum verb verb;
    struct buffer origin, result, target;
    const void *compare;
    int rank;
    MPI_Aint disp;
    MPI_Op op;
    MPI_Request *request;
};

// transfer runs an operation in Go.
int transfer(const char *routine, struct window *w, const struct transfer *t);

// request.c

void find_completed_request(void);
// make_request returns a request of the host's that completes with Go's, or is complete if that is 0.
int make_request(go_handle go, MPI_Request *request);
// reap_requests completes those whose operations have completed.
void reap_requests(void);

#pragma GCC visibility pop

#endif
