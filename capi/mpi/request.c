// Requests, which programs mix with the host's in one array.
//
// An operation that is complete when its call returns, as all on mapped memory are, gets a request that the host has
// completed. Any other gets a generalised request, and joins a list. Only a thread of the program's may tell the host
// that one is complete. So every test call first reaps the list, and a wait call is a loop of tests until the list is empty.
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "layer.h"

struct request {
    struct pending pending;
    MPI_Request handle;
    int owners; // the list, and the host: a program may free a request that is not complete
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pending *list;
// incomplete falls only after the host has been told, so a thread that reads 0 may block in the host.
static size_t incomplete;

static bool any_incomplete(void) { return __atomic_load_n(&incomplete, __ATOMIC_ACQUIRE) > 0; }

static int query(void *state, MPI_Status *status) {
    PMPI_Status_set_elements(status, MPI_BYTE, 0);
    PMPI_Status_set_cancelled(status, 0);
    status->MPI_SOURCE = MPI_ANY_SOURCE, status->MPI_TAG = MPI_ANY_TAG;
    return status->MPI_ERROR = mpi_class(((struct request *)state)->pending.error);
}

static int disown(void *state) {
    if (__atomic_sub_fetch(&((struct request *)state)->owners, 1, __ATOMIC_ACQ_REL) == 0) free(state);
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    (void)state, (void)complete;
    return MPI_SUCCESS; // it cannot be cancelled, as its status will say
}

static int send_to_nobody(MPI_Request *request) { return PMPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, self_comm(), request); }

// MPICH and Open MPI each give every such send the same request, which they never free. So it can be handed out,
// and waited for, without them. It is MPI_REQUEST_NULL until it has been found, and with any other MPI.
static MPI_Request completed = MPI_REQUEST_NULL;

static bool is_permanent(MPI_Request request) {
#if defined OPEN_MPI
    return (void)request, true;
#elif defined MPICH_NUMVERSION // whose handles say in their top bits whether they are built in
    return sizeof request == 4 && ((uint32_t)(uintptr_t)request ^ (uint32_t)(uintptr_t)MPI_COMM_WORLD) >> 30 == 0;
#else
    return (void)request, false;
#endif
}

void find_completed_request(void) {
    MPI_Request two[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    if (send_to_nobody(&two[0]) == MPI_SUCCESS && send_to_nobody(&two[1]) == MPI_SUCCESS && two[0] == two[1] && is_permanent(two[0]))
        __atomic_store_n(&completed, two[0], __ATOMIC_RELAXED);
    PMPI_Wait(&two[0], MPI_STATUS_IGNORE), PMPI_Wait(&two[1], MPI_STATUS_IGNORE);
}

int make_request(go_handle go, MPI_Request *request) {
    drive_host_sometimes(); // a loop may poll a window with requests alone
    if (!go) return (*request = __atomic_load_n(&completed, __ATOMIC_RELAXED)) != MPI_REQUEST_NULL ? MPI_SUCCESS : send_to_nobody(request);
    struct request *r = allocate(1, sizeof *r);
    r->pending.go = go, r->owners = 2;
    if (PMPI_Grequest_start(query, disown, cancel, r, &r->handle) != MPI_SUCCESS) die("the MPI has no more requests");
    *request = r->handle;
    __atomic_add_fetch(&incomplete, 1, __ATOMIC_RELEASE);
    pthread_mutex_lock(&lock);
    r->pending.next = list;
    list = &r->pending;
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}

void reap_requests(void) {
    if (LIKELY(!any_incomplete()) || pthread_mutex_trylock(&lock) != 0) return;
    struct pending *complete = NULL, *p;
    if (GO(test_requests, list)) print_cause("a one-sided request");
    for (struct pending **link = &list; (p = *link);) {
        if (p->go) link = &p->next;
        else *link = p->next, p->next = complete, complete = p;
    }
    pthread_mutex_unlock(&lock);
    while ((p = complete)) {
        complete = p->next;
        PMPI_Grequest_complete(((struct request *)p)->handle);
        __atomic_sub_fetch(&incomplete, 1, __ATOMIC_RELEASE);
        disown(p);
    }
}

// WAIT returns from a wait call if its test call, which sets done, succeeds or fails while the list is not empty.
// The rank that must answer may need this CPU.
#define WAIT(test, done)                                          \
    for (unsigned turn = 0; UNLIKELY(any_incomplete()); turn++) { \
        int code = test;                                          \
        if (code != MPI_SUCCESS || (done)) return code;           \
        if (turn >= 64) sched_yield();                            \
        reap_requests();                                          \
    }

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    if (status == MPI_STATUS_IGNORE && request && *request != MPI_REQUEST_NULL && *request == __atomic_load_n(&completed, __ATOMIC_RELAXED))
        return *request = MPI_REQUEST_NULL, MPI_SUCCESS;
    int done;
    WAIT(PMPI_Test(request, &done, status), done)
    return PMPI_Wait(request, status);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses) {
    int done;
    WAIT(PMPI_Testall(count, requests, &done, statuses), done)
    return PMPI_Waitall(count, requests, statuses);
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status) {
    int done;
    WAIT(PMPI_Testany(count, requests, index, &done, status), done)
    return PMPI_Waitany(count, requests, index, status);
}

int MPI_Waitsome(int count, MPI_Request requests[], int *completed, int indices[], MPI_Status *statuses) {
    WAIT(PMPI_Testsome(count, requests, completed, indices, statuses), *completed != 0)
    return PMPI_Waitsome(count, requests, completed, indices, statuses);
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
    reap_requests();
    return PMPI_Test(request, done, status);
}

int MPI_Testall(int count, MPI_Request requests[], int *done, MPI_Status *statuses) {
    reap_requests();
    return PMPI_Testall(count, requests, done, statuses);
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *done, MPI_Status *status) {
    reap_requests();
    return PMPI_Testany(count, requests, index, done, status);
}

int MPI_Testsome(int count, MPI_Request requests[], int *completed, int indices[], MPI_Status *statuses) {
    reap_requests();
    return PMPI_Testsome(count, requests, completed, indices, statuses);
}

int MPI_Request_get_status(MPI_Request request, int *done, MPI_Status *status) {
    reap_requests();
    return PMPI_Request_get_status(request, done, status);
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
// MPICH 4.2 declares the arrays without const.
#if defined MPICH_NUMVERSION && MPICH_NUMVERSION < 40300000
#define REQUESTS MPI_Request
#else
#define REQUESTS const MPI_Request
#endif

int MPI_Request_get_status_all(int count, REQUESTS requests[], int *done, MPI_Status *statuses) {
    reap_requests();
    return PMPI_Request_get_status_all(count, requests, done, statuses);
}

int MPI_Request_get_status_any(int count, REQUESTS requests[], int *index, int *done, MPI_Status *status) {
    reap_requests();
    return PMPI_Request_get_status_any(count, requests, index, done, status);
}

int MPI_Request_get_status_some(int count, REQUESTS requests[], int *completed, int indices[], MPI_Status *statuses) {
    reap_requests();
    return PMPI_Request_get_status_some(count, requests, completed, indices, statuses);
}
#endif
