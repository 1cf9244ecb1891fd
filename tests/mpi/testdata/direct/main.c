#include "direct.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

int me, peer;
MPI_Win win;

/* A thread's first call into Go gives it a stack for signals. */
static void *run(void *body) {
    stack_t stack;
    (*(void (**)(void))body)();
    CHECK(syscall(SYS_sigaltstack, NULL, &stack) == 0);
    return stack.ss_flags & SS_DISABLE ? NULL : body;
}

int enters_go(void (*body)(void)) {
    pthread_t thread;
    void *entered;
    CHECK(pthread_create(&thread, NULL, run, &body) == 0 && pthread_join(thread, &entered) == 0);
    return entered != NULL;
}

static MPI_Aint base; /* where the peer's memory starts */

void store(MPI_Aint at, const void *from, int bytes) {
    MPI_Put(from, bytes, MPI_BYTE, peer, base + at, bytes, MPI_BYTE, win);
    MPI_Win_flush(peer, win);
}

void load(void *to, MPI_Aint at, int bytes) {
    MPI_Get(to, bytes, MPI_BYTE, peer, base + at, bytes, MPI_BYTE, win);
    MPI_Win_flush_local(peer, win);
}

static void operations(void) {
    long value = 5, two = 2, old, pair[2];
    MPI_Request requests[4];
    MPI_Put(&value, 1, MPI_LONG, peer, base, 1, MPI_LONG, win);
    MPI_Win_flush_all(win);
    MPI_Accumulate(&two, 1, MPI_LONG, peer, base, 1, MPI_LONG, MPI_PROD, win);
    MPI_Fetch_and_op(&two, &old, MPI_LONG, peer, base, MPI_SUM, win);
    MPI_Win_flush_local_all(win);
    CHECK(old == 10);
    MPI_Fetch_and_op(&value, &value, MPI_LONG, peer, base, MPI_REPLACE, win);
    MPI_Compare_and_swap(&old, &two, &pair[0], MPI_LONG, peer, base, win);
    MPI_Win_flush(peer, win);
    MPI_Compare_and_swap(&two, &pair[0], &pair[1], MPI_LONG, peer, base, win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, &old, 1, MPI_LONG, peer, base, 1, MPI_LONG, MPI_NO_OP, win);
    MPI_Win_flush(peer, win);
    CHECK(value == 12 && pair[0] == 5 && pair[1] == 5 && old == 2);

    MPI_Rput(&value, 1, MPI_LONG, peer, base + 8, 1, MPI_LONG, win, &requests[0]);
    MPI_Win_flush(peer, win);
    MPI_Raccumulate(&two, 1, MPI_LONG, peer, base, 1, MPI_LONG, MPI_SUM, win, &requests[1]);
    MPI_Rget_accumulate(&two, 1, MPI_LONG, &pair[0], 1, MPI_LONG, peer, base, 1, MPI_LONG, MPI_SUM, win, &requests[2]);
    MPI_Rget(&pair[1], 1, MPI_LONG, peer, base + 8, 1, MPI_LONG, win, &requests[3]);
    for (int i = 0; i < COUNT(requests); i++) {
        CHECK(requests[i] != MPI_REQUEST_NULL);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    CHECK(pair[0] == 4 && pair[1] == 12);
}

static void locked(void) {
    int types[] = {MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, MPI_LOCK_SHARED};
    for (int i = 0; i < COUNT(types); i++) {
        MPI_Win_lock(types[i], peer, i == 2 ? MPI_MODE_NOCHECK : 0, win);
        operations();
        MPI_Win_unlock(peer, win);
    }
}

static void synchronized(void) { MPI_Win_sync(win); }
static void put_one(void) { MPI_Put(&me, 1, MPI_INT, peer, base, 1, MPI_INT, win); }
static void fence(void) { MPI_Win_fence(0, win); }

int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

/* Whatever is wrong is left to Go, which refuses it. */
static void check_refusals(void) {
    long word = 1, last = 7, two[2] = {1, 1};
    MPI_Datatype spaced, folded;
    MPI_Type_vector(2, 1, 2, MPI_LONG, &spaced), MPI_Type_commit(&spaced);
    MPI_Type_create_hvector(2, 1, 4, MPI_LONG, &folded), MPI_Type_commit(&folded);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Put(&word, 1, MPI_LONG, peer, base, 1, MPI_LONG, win)) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPI_Fetch_and_op(&word, two, MPI_LONG, peer, base, MPI_SUM, win)) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPI_Win_flush(peer, win)) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPI_Win_flush_local_all(win)) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPI_Win_unlock(peer, win)) == MPI_ERR_RMA_SYNC);

    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win);
    store(WINDOW - 8, &last, 8);
    CHECK(class_of(MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win)) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPI_Put(&word, 1, MPI_LONG, me, base, 1, MPI_LONG, win)) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPI_Put(&word, 1, MPI_LONG, peer, base + WINDOW - 7, 1, MPI_LONG, win)) == MPI_ERR_RMA_RANGE);
    CHECK(class_of(MPI_Accumulate(two, 2, MPI_LONG, peer, base + WINDOW - 16, 1, spaced, MPI_SUM, win)) == MPI_ERR_RMA_RANGE);
    CHECK(class_of(MPI_Put(two, 2, MPI_LONG, peer, base + WINDOW - 16, 1, folded, win)) == MPI_ERR_TYPE);
    CHECK(class_of(MPI_Put(NULL, 1, MPI_LONG, peer, base, 1, MPI_LONG, win)) == MPI_ERR_BUFFER);
    CHECK(class_of(MPI_Get(&word, -1, MPI_LONG, peer, base, -1, MPI_LONG, win)) == MPI_ERR_COUNT);
    CHECK(class_of(MPI_Get(&word, 1, MPI_LONG, 99, base, 1, MPI_LONG, win)) == MPI_ERR_RANK);
    CHECK(class_of(MPI_Accumulate(&word, 1, MPI_DOUBLE, peer, base, 1, MPI_DOUBLE, MPI_BXOR, win)) == MPI_ERR_OP);
    CHECK(class_of(MPI_Accumulate(&word, 1, MPI_LONG, peer, base, 1, MPI_LONG, MPI_NO_OP, win)) == MPI_ERR_OP);
    CHECK(class_of(MPI_Accumulate(&word, 1, MPI_LONG, peer, base, 1, MPI_DOUBLE, MPI_SUM, win)) == MPI_ERR_TYPE);
    CHECK(MPI_Get(&word, 1, MPI_LONG, peer, base - 8, 1, MPI_LONG, win) != MPI_SUCCESS);
    load(&last, WINDOW - 8, 8);
    CHECK(last == 7);
    MPI_Win_unlock(peer, win);

    MPI_Barrier(MPI_COMM_WORLD);
    fence();
    put_one();
    CHECK(class_of(MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win)) == MPI_ERR_RMA_SYNC); /* Go knows that the fence has been used */
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&spaced), MPI_Type_free(&folded);
}

/* The first lock and the first operation map the peer. An observer sees every call, so all are Go's then. */
static void check_window(int observed) {
    locked();
    CHECK(enters_go(locked) == observed);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    CHECK(enters_go(operations) == observed);
    MPI_Win_unlock_all(win);
    CHECK(enters_go(fence));
    CHECK(enters_go(put_one) == observed);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    check_fences(base);
    check_refusals();
}

static void check_other_flavors(int observed) {
    char *memory;
    MPI_Aint mine;
    MPI_Alloc_mem(WINDOW, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, WINDOW, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    check_window(observed);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, memory, WINDOW);
    MPI_Get_address(memory, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, peer, 0, &base, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_window(observed);
    MPI_Win_detach(win, memory);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    fence();
    CHECK(class_of(MPI_Put(&me, 1, MPI_INT, peer, base, 1, MPI_INT, win)) == MPI_ERR_RMA_RANGE);
    MPI_Win_free(&win);
    MPI_Free_mem(memory);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int provided, observed = strcmp(mode, "observed") == 0;
    char *memory;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    peer = me ^ 1;
    MPI_Win_allocate(WINDOW, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    CHECK(on_farside(win));
    if (!observed) check_contention();
    if (strcmp(mode, "contention") != 0) {
        check_window(observed);
        CHECK(enters_go(synchronized) == observed);
        if (!observed) {
            MPI_Win_lock_all(0, win);
            check_kernels();
            check_layouts();
            MPI_Win_unlock_all(win);
        }
        MPI_Win_free(&win);
        check_other_flavors(observed);
    } else {
        MPI_Win_free(&win);
    }
    MPI_Finalize();
    puts("ok");
}
