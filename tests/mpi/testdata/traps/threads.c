/* Threads that share one window, while each also makes and frees windows and datatypes of its own. */
#include "traps.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 4, ADDS = 25 };
static MPI_Win shared;

static void *work(void *comm) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win own;
        long *base = new_window(1, *(MPI_Comm *)comm, &own), one = 1, before;
        MPI_Win_fence(0, own);
        for (int i = 0; i < ADDS; i++) {
            MPI_Datatype type;
            MPI_Type_contiguous(1, MPI_LONG, &type);
            MPI_Type_commit(&type);
            MPI_Accumulate(&one, 1, MPI_LONG, right, 0, 1, type, MPI_SUM, own);
            MPI_Type_free(&type);
            MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 0, MPI_SUM, shared);
            MPI_Win_flush(0, shared);
        }
        MPI_Win_fence(0, own);
        CHECK(*base == ADDS);
        MPI_Win_free(&own);
    }
    return NULL;
}

void test_threads(void) {
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    int level;
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_MULTIPLE || getenv("ONE_THREAD"));
    if (level != MPI_THREAD_MULTIPLE) return;
    long *total = new_window(1, MPI_COMM_WORLD, &shared);
    MPI_Win_lock_all(0, shared);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) MPI_Comm_free(&comms[i]);
    MPI_Win_unlock_all(shared);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(me != 0 || *total == ranks * THREADS * ROUNDS * ADDS);
    MPI_Win_free(&shared);
}
