/* Short operations, each with a flush of its own, on memory from malloc. While the target waits in its MPI they use its
   fast box, and whenever it turns to something else they are withdrawn from there. None may be lost, or happen twice. */
#include "traps.h"

#include <pthread.h>
#include <stdint.h>
#include <time.h>

enum { THREADS = 2, ROUNDS = 400, LONGEST = 40, SLOT = 64, COUNTER = 8 };

static MPI_Win win;
static MPI_Aint start; /* of rank 0's memory, whose first slot has the counter */

static void *operate(void *which) {
    MPI_Aint mine = start + SLOT * (1 + me * THREADS + (intptr_t)which);
    char model[SLOT] = {0}, got[SLOT];
    for (long round = 0, one = 1, count, last = -1; round < ROUNDS; round++, last = count) {
        int bytes = 1 + round % LONGEST, at = round % 23;
        memset(model + at, round, bytes);
        MPI_Put(model + at, bytes, MPI_CHAR, 0, mine + at, bytes, MPI_CHAR, win);
        MPI_Win_flush(0, win);
        MPI_Fetch_and_op(&one, &count, MPI_LONG, 0, start + COUNTER, MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(count > last);

        bytes = 1 + round % 37, at = round % 27;
        memset(got, -1, sizeof got);
        MPI_Get(got, bytes, MPI_CHAR, 0, mine + at, bytes, MPI_CHAR, win);
        MPI_Win_flush(0, win);
        CHECK(memcmp(got, model + at, bytes) == 0 && got[bytes] == (char)-1);
    }
    return NULL;
}

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static void originate(int bytes, int threaded) {
    pthread_t threads[THREADS];
    operate(0);
    for (intptr_t i = 1; threaded && i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, operate, (void *)i) == 0);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (long i = 0, word; i < ROUNDS; i++) {
        CHECK(MPI_Fetch_and_op(&(long){1}, &word, MPI_LONG, 0, start + COUNTER, MPI_SUM, win) == MPI_SUCCESS);
        CHECK(MPI_Win_flush(0, win) == MPI_SUCCESS);
        if (i % 100 == 0) CHECK(class_of(MPI_Put(&i, 1, MPI_LONG, 0, start + bytes - 7, 1, MPI_LONG, win)) == MPI_ERR_RMA_RANGE);
    }
    for (int i = 1; threaded && i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void compute(long nanoseconds) {
    struct timespec began, now;
    clock_gettime(CLOCK_MONOTONIC, &began);
    do clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec < nanoseconds);
}

static void on_window(char *memory, int bytes) {
    int level, done = 0;
    MPI_Request finished;
    MPI_Query_thread(&level);
    MPI_Win_lock_all(0, win);
    if (me != 0) originate(bytes, level == MPI_THREAD_MULTIPLE);
    MPI_Ibarrier(MPI_COMM_WORLD, &finished);
    for (long tests = 1; !done; tests++) {
        MPI_Test(&finished, &done, MPI_STATUS_IGNORE);
        if (tests % 512 == 0) compute(30000);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    CHECK(me != 0 || *(long *)(memory + COUNTER) == (ranks - 1) * ROUNDS * (level == MPI_THREAD_MULTIPLE ? THREADS + 1 : 2));
    free(memory);
}

void test_lone_operations(void) {
    int bytes = SLOT * (1 + ranks * THREADS);
    char *memory = calloc(1, bytes);
    MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(on_farside(win));
    on_window(memory, bytes);

    memory = calloc(1, bytes);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, memory, bytes);
    MPI_Get_address(memory, &start);
    MPI_Bcast(&start, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    on_window(memory, bytes);
}
